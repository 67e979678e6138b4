"""The real game, headless."""

import socket

import pytest

from tests.e2e.process import Process
from tests.support import program


@pytest.mark.parametrize(
    "family", [socket.AF_INET, socket.AF_INET6], ids=["IPv4", "IPv6"]
)
def test_one_bomberclone_finds_and_reaches_another(
    request, twistd, keep, tmp_path_factory, family
):
    # Without stdbuf the game's log would stay in its buffer.
    command = [program("stdbuf"), "-oL", program("bomberclone"), "-debug", "1"]
    address = (
        request.getfixturevalue("ipv6") if family == socket.AF_INET6 else "127.0.0.1"
    )
    server = twistd(interfaces=[address])

    def start(*flags):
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

    host = start("-gamename", "Friday", "-host")
    host.expect("Draw Status")
    browser = start("-join")
    id, port = browser.expect(
        rf"ogc_got: ENTRY:(\d+)\t{address}\t(\d+)\t.*Friday"
    ).groups()
    browser.expect(rf"broadcast_loop: Add: nr:0 game:Friday {address}:{port} \(lan:0\)")
    host.stop()
    assert browser.expect(r"ogc_got: DELENTRY:(\d+)\n")[1] == id
