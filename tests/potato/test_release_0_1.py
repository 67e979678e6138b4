"""Frames recorded between the client and the server of release 0.1, on loopback."""

import pytest

from gamelobby import potato
from gamelobby.errors import Disconnected, GamelobbyError
from gamelobby.levels import LevelCache
from gamelobby.potato.racer import State
from tests.potato.raw import Raw, frame, only, pong
from tests.support import Socket


def recorded(start, checksum):
    """Put a frame's padding back."""
    return bytes.fromhex(start).ljust(255, b"\0") + bytes([checksum])


# What the client sent, as "Zoë", with the throttle open.
CONNECT = recorded("10015a6fc3ab", 0x48)
PONG = recorded("0201e54f2244a27edbfb16a0f84ae1b21fcc", 0x09)
READY = recorded("11025a6fc3ab0072616365776179", 0x36)
CONTROLLER = recorded("300101007f", 0xB1)
QUIT = recorded("12", 0x12)
# What the server sent.
ACCEPT = recorded("21025a6fc3ab0031", 0x8B)
LEVEL = recorded("200172616365776179", 0x0D)
PING = recorded("0101e54f2244a27edbfb16a0f84ae1b21fcc", 0x08)
GAMESTATE = recorded("4001010000140001010000007e0d20100332000101", 0x4A)


def test_the_old_client_races_on_this_server(net):
    server = net.serve("--potato-rate=20")
    client = Raw(net, server, answers=False)
    accept, level, ping = client.ask(CONNECT)
    assert (accept, level) == (ACCEPT, LEVEL)
    # The PING's data is random, so the recorded PONG can only show how it is answered.
    assert pong(PING) == PONG
    client.send(pong(ping))
    client.send(READY)
    for _ in range(16):
        heard = client.ask(CONTROLLER, wait=0.5)
    assert {len(each) for each in heard} == {256}
    assert State.decode(only(heard, GAMESTATE[0])[-1][2:-1]).cars[0].speed > 0
    client.ask(QUIT)
    assert server.rooms == []


class OldServer(Socket):
    """It plays the recording, on the port of a server that has only the levels."""

    def datagramReceived(self, datagram, addr):
        self.inbox.append(datagram)
        replies = {CONNECT[0]: [ACCEPT, LEVEL, PING], READY[0]: [GAMESTATE]}
        for reply in replies.get(datagram[0], []):
            self.transport.write(reply, addr)


@pytest.fixture
def old(net):
    web = net.serve("--potato-port=1", "--http-port=28080")
    return OldServer(net, web, "potato", web.address, 28080)


def join(net, old, folder, **options):
    host = net.host()
    cache = LevelCache(host, folder)
    return net.run(potato.join(host, old.host, nick="Zoë", cache=cache, **options))


def test_this_client_plays_on_the_old_server(net, old, tmp_path):
    player = join(net, old, tmp_path, resume=60)
    net.run(player.until_playing())
    assert (player.id, player.room, player.state) == (1, None, GAMESTATE[2:-1])
    with pytest.raises(GamelobbyError, match="no sessions"):
        player.send(b"hello")
    player.control(b"\1\0\x7f")
    net.advance(0.1)
    net.run(player.quit())
    connect, *rest = old.take(0.1)
    assert len(connect) == 256 and connect[2:].startswith("Zoë\0".encode())
    assert list(dict.fromkeys(rest)) == [PONG, READY, CONTROLLER, QUIT]


@pytest.mark.parametrize("secret", [{"room": "K7QX2M"}, {"options": {"K7QX2M": "1"}}])
def test_nothing_is_told_in_clear_to_a_server_without_sessions(
    net, old, tmp_path, secret
):
    with pytest.raises(Disconnected, match="no rooms and no sessions"):
        join(net, old, tmp_path, **secret)
    assert (heard := old.take(0.1))[-1] == QUIT and b"K7QX2M" not in b"".join(heard)


def test_a_client_of_0_2_is_a_plain_client(net):
    client = Raw(net, net.serve())
    request = frame(0x10, b"Ada", b":session=7", b":room=*", b":resume=60", b"v=2")
    accept, level = only(client.ask(request), ACCEPT[0], LEVEL[0])
    assert accept[2:].startswith(b"Ada\x001\0:room=") and level == LEVEL
