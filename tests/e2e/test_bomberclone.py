"""The real game, headless."""

import signal
import socket

import pytest

from tests.e2e.process import Process, eventually
from tests.support import program


@pytest.fixture(params=["IPv4", "IPv6"])
def address(request):
    return request.getfixturevalue("ipv6") if request.param == "IPv6" else "127.0.0.1"


@pytest.fixture
def start(address, keep, tmp_path_factory):
    # Without stdbuf the game's log would stay in its buffer.
    command = [program("stdbuf"), "-oL", program("bomberclone"), "-debug", "1"]
    family = socket.AF_INET6 if ":" in address else socket.AF_INET

    def start(server, *flags):
        # The game's defaults are a public list and LAN broadcast, and only this
        # file changes them. It would be missed if the folder's name were long.
        home = tmp_path_factory.mktemp("home")
        assert len(bytes(home)) < 200
        (home / ".bomberclone.cfg").write_text(
            f"ogcserver={address}:{server.ports['ogc']}\nai_family={family.value}\n"
            "notify=1\nbroadcast=0\nsndplaymusic=0\nsndplaysound=0\n"
        )
        env = {
            "HOME": str(home),
            "SDL_VIDEODRIVER": "dummy",
            "SDL_AUDIODRIVER": "dummy",
        }
        return keep(
            Process(home, [*command, "-port", "0", "-ogcport", "0", *flags], env=env)
        )

    return start


def test_one_bomberclone_finds_and_reaches_another(twistd, address, start):
    server = twistd(interfaces=[address, "127.0.0.1"])
    host = start(server, "-gamename", "Friday", "-host")
    eventually(lambda: [game for game in server.games() if game["name"] == "Friday"])
    browser = start(server, "-join")
    id, port = browser.expect(
        rf"ogc_got: ENTRY:(\d+)\t{address}\t(\d+)\t.*Friday"
    ).groups()
    browser.expect(rf"broadcast_loop: Add: nr:0 game:Friday {address}:{port} \(lan:0\)")
    assert [game["verified"] for game in server.games("game=BomberClone")] == [True]
    host.stop()
    assert browser.expect(r"ogc_got: DELENTRY:(\d+)\n")[1] == id


@pytest.mark.parametrize("address", ["127.0.0.1"])
def test_a_host_is_listed_just_while_it_answers_even_after_a_restart(twistd, start):
    server = twistd("--no-potato", "--ogc-expiry=8")
    host = start(server, "-host")

    def verified():
        return [game["verified"] for game in server.games()]

    eventually(lambda: verified() == [True])
    server.stop()
    host.process.send_signal(signal.SIGSTOP)
    try:
        server.start()
        eventually(lambda: not verified())
    finally:
        host.process.send_signal(signal.SIGCONT)
    eventually(lambda: verified() == [True])
