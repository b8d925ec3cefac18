"""Runs what the manual's pages show."""

import os
import re
import sys

import archload
from support import CHECKOUT, run


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def run_commands(commands, folder, **variables):
    """In a shell that has the package's command and this environment's tools."""
    tools = [os.path.dirname(archload.command_path()), os.path.dirname(sys.executable)]
    env = {"PATH": os.pathsep.join([*tools, os.environ["PATH"]]), **variables}
    return run("bash", "-e", "-c", commands, cwd=folder, env=env).stdout
