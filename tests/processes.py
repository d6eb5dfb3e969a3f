"""Real processes, for what one process cannot show."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TFREGRESS = [sys.executable, "-m", "tfregress"]

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def run(arguments, **options):
    arguments = list(map(str, arguments))
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done


def python(script, *arguments, **options):
    return run([sys.executable, "-c", textwrap.dedent(script), *arguments], **options)
