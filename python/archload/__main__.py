"""Runs the `archload` command that the package holds."""

import os
import signal
import sys

from ._paths import command_path


def main() -> None:
    command = [command_path(), *sys.argv[1:]]
    os.environ.setdefault("ARCHLOAD_PYTHON", sys.executable)
    if sys.platform == "win32":
        import subprocess

        # There execv returns to the shell at once. Ctrl+C reaches the command by itself.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(subprocess.call(command))
    # Python ignores these, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
