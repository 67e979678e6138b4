"""What the server does to its process, and what signals do to the server."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import linux_only, program


def test_a_sighup_during_start_up_is_a_reload(twistd, tmp_path):
    # The world's module is imported in the middle of start-up.
    (tmp_path / "impatient.py").write_text(
        "import os, signal\n"
        "from gamelobby.potato.racer import Racer\n"
        "os.kill(os.getpid(), signal.SIGHUP)\n"
    )
    server = twistd(
        "--potato-world=impatient:Racer", env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    server.expect("Settings and levels reloaded")


@linux_only
def test_a_link_local_interface(tmp_path):
    script = """
import socket, subprocess, sys
from tests.e2e.process import Twistd

for command in ("link set lo up", "address add fe80::1/64 dev lo nodad"):
    subprocess.run([sys.argv[1], *command.split()], check=True)
with Twistd(sys.argv[2], interfaces=["fe80::1%lo"]) as server:
    for protocol, kind, request in (
        ("ogc", socket.SOCK_DGRAM, b"LISTALL:"),
        ("http", socket.SOCK_STREAM, b"GET /healthz HTTP/1.0\\r\\n\\r\\n"),
    ):
        with socket.socket(socket.AF_INET6, kind) as sock:
            sock.settimeout(20)
            sock.connect(("fe80::1", server.ports[protocol], 0, 1))
            sock.send(request)
            print(sock.recv(999)[:15])
"""
    alone = [program("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*alone, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a network namespace")
    result = subprocess.run(
        [*alone, sys.executable, "-c", script, program("ip"), tmp_path],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.stdout.splitlines() == [
        r"b'ENTRY:1\tfe80::1'",
        "b'HTTP/1.0 200 OK'",
    ], result.stderr
