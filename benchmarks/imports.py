"""How long a client's program waits for gamelobby before it can begin."""

import statistics
import subprocess
import sys
import time

from tests.e2e.process import BIN

_COMMANDS = {
    "gamelobby --version": [BIN / "gamelobby", "--version"],
    "Importing the Python client": [sys.executable, "-c", "import gamelobby.potato"],
    "Of which Twisted's own": [sys.executable, "-c", "import twisted.internet.task"],
}


def _seconds(command):
    began = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def start_up(run):
    for work, command in _COMMANDS.items():
        seconds = statistics.median(_seconds(command) for _ in range(run.size(15, 1)))
        yield work, f"{seconds:.2f} s", "<= 0.27 s"
