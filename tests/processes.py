"""Real processes, for what one process cannot show."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import textwrap
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TFREGRESS = [sys.executable, "-m", "tfregress"]
# Otherwise the garbage collector takes seconds, as TensorFlow is imported and again at the exit.
COLLECT_LESS = "import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze)\n"

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def own_words(output):
    """Drop the log lines that TensorFlow 2.21 writes whatever its log level is."""
    if not version("tensorflow").startswith("2.21."):
        return output
    return re.sub(r"(?m)^(WARNING: All log messages|[IW]0000 ).*\n", "", output)


def run(arguments, **options):
    arguments = list(map(str, arguments))
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done


def program(script):
    """Return the command that runs a script."""
    return [sys.executable, "-c", COLLECT_LESS + textwrap.dedent(script)]


def python(script, *arguments, **options):
    return run([*program(script), *arguments], **options)


@contextlib.contextmanager
def workers(arguments, count, started=None):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        cluster = {"worker": [f"127.0.0.1:{held.getsockname()[1]}" for held in sockets]}
    processes = []
    try:
        for index in range(started or count):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = os.environ | {"TF_CONFIG": config, "PYTHONPATH": str(ROOT)}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            processes.append(subprocess.Popen(list(map(str, arguments)), env=environment, **pipes))
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def finish(process, code=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == code, err
    assert "Traceback" not in err
    return out + err
