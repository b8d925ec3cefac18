"""Signals, forks, exit and log handlers, while plugins load and build."""

import os
import shlex
import shutil

import pytest

from support import run_python

PLUGIN = """
#include <archload/plugin.h>
ARCHLOAD_DECLARE_MANIFEST(manifest, "small", "1");
static const archload_op_def* const ops[] = {nullptr};
static const archload_plugin_table table = {
    .size = sizeof table, .abi_version = 1, .manifest = manifest, .ops = ops};
const archload_plugin_table* archload_plugin_entry(uint32_t) { return &table; }
"""

# Compilations stand still while the file `closed` exists, and leave their number in `compiler`.
PRELUDE = """
        import os, signal, subprocess, sys, threading, time
        from pathlib import Path
        folder = Path(os.environ["ARCHLOAD_PATH"])
        def await_compiler():
            while not (folder / "compiler").exists():
                time.sleep(0.01)
        def signal_soon(number, when=await_compiler):
            threading.Thread(target=lambda: (when(), os.kill(os.getpid(), number))).start()
        signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.fixture
def run_with_source(tmp_path):
    (tmp_path / "small.cpp").write_text(PLUGIN)
    compiler = tmp_path / "c++"
    compiler.write_text(f"""#!/bin/sh
        (cd {shlex.quote(str(tmp_path))}; echo $$ > new; mv new compiler
         while [ -e closed ]; do sleep 0.02; done) 2>/dev/null
        exec {os.environ.get("CXX", "c++")} "$@"
    """)
    compiler.chmod(0o755)
    return lambda code, **env: run_python(
        PRELUDE + code, ARCHLOAD_PATH=tmp_path, CXX=compiler, **env
    )


@pytest.mark.parametrize(
    ("name", "raised"), [("SIGINT", "KeyboardInterrupt"), ("SIGTERM", "SystemExit")]
)
def test_a_signal_stops_a_build_and_the_next_call_builds(run_with_source, name, raised):
    code = f"""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
        (folder / "closed").touch()
        plugin = archload.open("small")
        signal_soon(signal.{name})
        try:
            plugin.load("cpu")
        except {raised} as error:
            print("stopped", error.__context__)
        print(Path("/proc", (folder / "compiler").read_text().strip()).exists())
        (folder / "closed").unlink()
        plugin.load("cpu")
    """
    assert run_with_source(code).stdout.split() == ["stopped", "None", "False"]


@pytest.mark.parametrize("builder", ["process", "thread"])
def test_ctrl_c_ends_the_wait_for_anothers_build(run_with_source, builder):
    code = f"""
        (folder / "closed").touch()
        plugin = archload.open("small")
        command = [sys.executable, "-c", "import archload; archload.open('small').load('cpu')"]
        builders = dict(process=lambda: subprocess.run(command), thread=lambda: plugin.load("cpu"))
        threading.Thread(target=builders["{builder}"]).start()
        await_compiler()
        try:
            signal_soon(signal.SIGINT, when=lambda: time.sleep(0.3))
            plugin.load("cpu")
        except KeyboardInterrupt:
            print("stopped")
        (folder / "closed").unlink()
        plugin.load("cpu")
    """
    assert run_with_source(code).stdout == "stopped\n"


def test_a_handler_can_load(run_with_source):
    code = """
        import logging
        plugin = archload.open("small")
        class Loading(logging.Handler):
            def emit(self, record):
                plugin.load("cpu")
                archload.open("small").load("cpu")
                print("loaded")
        logging.basicConfig(level="DEBUG", handlers=[Loading()])
        plugin.load("cpu")
    """
    assert "loaded" in run_with_source(code).stdout


@pytest.mark.parametrize("handling", ["time.sleep(0.001)", "while True: time.sleep(0.001)"])
def test_exit_is_clean_while_a_daemon_thread_is_in_a_handler(probe_root, handling):
    code = f"""
        import logging, sys, threading, time
        entered = threading.Event()
        class Busy(logging.Handler):
            def handle(self, record):
                entered.set()
                {handling}
        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        logging.basicConfig(level="DEBUG", handlers=[Busy()])
        def work(open=archload.open):
            while True:
                open("probe").load("cpu")
        sys.modules["slow"] = SlowToGo()
        threading.Thread(target=work, daemon=True).start()
        entered.wait()
    """
    assert run_python(code, ARCHLOAD_PATH=probe_root).stderr == ""


def test_forked_children_load_while_threads_load_build_and_log(
    run_with_source, probe_root, tmp_path
):
    shutil.copy(probe_root / "probe.so", tmp_path)
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        plugin = archload.open("small")
        def work():
            while True:
                archload.open("probe").load("cpu")
        threading.Thread(target=work, daemon=True).start()
        threading.Thread(target=plugin.load, args=["cpu"]).start()
        children = []
        for _ in range(40):
            children.append(os.fork())
            if children[-1] == 0:
                signal.alarm(60)
                archload.open("probe").load("cpu")
                plugin.load("cpu")
                os._exit(0)
            time.sleep(0.002)
        print({os.waitpid(child, 0)[1] for child in children})
    """
    assert run_with_source(code, ARCHLOAD_LOG="debug", PYTHONUNBUFFERED=None).stdout == "{0}\n"
