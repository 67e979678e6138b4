"""The manual's own application, run as the manual says."""

import socket
import urllib.request
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.e2e.process import BIN, Process, cli, free_port
from tests.support import game
from tests.torque.engine import BYTES, HEARTBEAT, LIST_ALL, addresses, answer

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "lobby.tac"
RELEASED = Path(__file__).parents[1] / "released" / "lobby_0_2.tac"


@pytest.mark.parametrize("example", [EXAMPLE, RELEASED], ids=["today", "0.2"])
def test_the_three_servers_and_the_levels_in_a_tac_file(tmp_path, keep, example):
    ogc, torque, potato = ports = [free_port() for _ in range(3)]
    (tmp_path / "lobby.tac").write_text(
        example.read_text().replace("11111, 28002, 28080", str(ports))
    )
    server = keep(Process(tmp_path, [BIN / "twistd", "-ny", "lobby.tac"]))
    server.expect(f"Site starting on {potato}")

    host, engine = (keep(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2))
    for sock, port in ((host, ogc), (engine, torque)):
        sock.settimeout(20)
        sock.connect(("127.0.0.1", port))
    host.send(game())
    engine.send(HEARTBEAT)
    engine.send(answer(engine.recv(999), BYTES["t3d4.info_response"]))
    engine.send(LIST_ALL)
    page = next(each for each in iter(lambda: engine.recv(999), b"") if each[0] == 8)
    assert engine.getsockname() in addresses([page])
    with urllib.request.urlopen(f"http://127.0.0.1:{potato}/") as response:
        assert response.read() == b"Games listed: 3\n"

    options = "--count=1", "--seconds=2", f"--cache={tmp_path / 'c'}"
    bots = cli("bots", f"127.0.0.1:{potato}", *options)
    assert bots.returncode == 0, bots.stderr
    assert list((tmp_path / "c").glob("*.zip"))
    if example is EXAMPLE:
        with connect(f"ws://127.0.0.1:{potato}/potato", proxy=None) as browser:
            browser.send('{"type": "connect", "nick": "Ada"}')
            assert '"nick":"Ada"' in browser.recv(10)
    server.stop()
    assert "Traceback" not in server.log
