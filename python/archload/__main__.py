"""Runs the `archload` command that the package holds."""

import os
import signal
import sys

from ._paths import command_path


def main() -> None:
    # Python ignores these, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(command_path(), [command_path(), *sys.argv[1:]])


if __name__ == "__main__":
    main()
