"""ClientSocket, and what it gives every client."""

import errno

import pytest
import pytest_twisted
from twisted.internet.protocol import DatagramProtocol

from gamelobby import ogc, torque
from gamelobby.errors import Unreachable
from gamelobby.net import ClientSocket, resolve
from tests.store.disk import unsynced
from tests.support import games

GAME = ogc.Game(game=b"Tetris", netname=b"Mine", port=5000)
SERVER = torque.Server(game_type=b"Tribes", name=b"Mine", max_players=8)


class Echo(DatagramProtocol):
    def datagramReceived(self, datagram, addr):
        self.transport.write(datagram, addr)


@pytest.fixture(autouse=True)
def quick_disk():
    with unsynced():
        yield


def two_lists(net):
    old, new = net.serve("--no-potato"), net.serve("--no-potato")
    net.names["localhost"] = old.address
    return old, new


@pytest.mark.parametrize(
    ("announce", "what"),
    [(ogc.announce, {"game": GAME}), (torque.announce, {"server": SERVER})],
)
def test_an_announcer_follows_the_lists_name(net, announce, what):
    old, new = two_lists(net)
    announcement = net.run(announce(net.host(), "localhost", interval=10, **what))
    del net.names["localhost"]
    net.advance(400)
    assert [game["name"] for game in games(net, old)] == ["Mine"]
    net.names["localhost"] = new.address
    net.advance(100)
    assert [game["name"] for game in games(net, new)] == ["Mine"]
    net.run(announcement.close())


def test_a_server_and_a_watcher_follow_the_lists_name(net):
    _, new = two_lists(net)
    net.serve("--ogc-announce=localhost", "--potato-name=Spoke")
    watch = net.run(ogc.watch(net.host(), "localhost"))
    net.advance(5)
    net.names["localhost"] = new.address
    announcement = net.run(ogc.announce(net.host(), new.address, game=GAME))
    net.advance(600)
    assert {entry.netname for entry in watch.games.values()} == {b"Mine", b"Spoke"}
    net.run(watch.close())
    net.run(announcement.close())


def test_a_name_with_several_addresses(net, monkeypatch):
    host = net.host()
    one_address = host.resolveHostName

    def resolve_all(receiver, *_):
        complete, receiver.resolutionComplete = receiver.resolutionComplete, bool
        for address in ("2001:db8::1", "192.0.2.1", "192.0.2.2"):
            one_address(receiver, address)
        complete()

    monkeypatch.setattr(host, "resolveHostName", resolve_all)
    for like, expected in [
        ("", "192.0.2.1"),
        ("192.0.2.2", "192.0.2.2"),
        ("::1", "2001:db8::1"),
    ]:
        assert net.run(resolve(host, "localhost", like=like)) == expected
    with pytest.raises(Unreachable, match=r"192\.0\.2\.1 has no IPv6 address"):
        net.run(resolve(host, "192.0.2.1", like="::1"))


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        # This is how Windows reports a closed UDP port.
        (ConnectionResetError(errno.ECONNRESET, "reset"), "nothing is listening on"),
        (OSError(errno.ENETUNREACH, "Network is down"), ":7: Network is down"),
        (BlockingIOError(errno.EWOULDBLOCK, "full"), "no answer from"),
    ],
)
def test_a_failed_send_is_named_and_outlasted(net, error, cause):
    far, heard = net.host(), []
    far.listenUDP(7, Echo())
    client = ClientSocket(net.host(), bytes, lambda data, sender: heard.append(data))
    net.run(client.connect(far.address, 7))

    def fail(datagram):
        raise error

    net.intercept = fail
    with pytest.raises(Unreachable, match=cause):
        net.run(client.insist(lambda: client.send(b"lost"), 1, 3))
    net.intercept = lambda datagram: False
    client.send(b"back")
    net.advance(1)
    assert (heard, client.trouble) == ([b"back"], None)
    net.run(client.close())


def test_an_address_with_a_zone_is_refused(net):
    with pytest.raises(Unreachable, match="needs no zone"):
        net.run(ClientSocket(net.host(), bytes).connect("fe80::1%eth0", 7))


@pytest_twisted.ensureDeferred
async def test_a_real_socket_outlasts_a_closed_port():
    from twisted.internet import reactor

    port = reactor.listenUDP(0, Echo(), "127.0.0.1")
    number = port.getHost().port
    await port.stopListening()
    client = ClientSocket(reactor, bytes, lambda *_: client.wake())
    await client.connect("127.0.0.1", number, "127.0.0.1")
    client.send(b"anyone?")
    for _ in range(1000):
        if not client.trouble:
            await client.wait(0.01)
    assert str(client.trouble) == f"nothing is listening on UDP 127.0.0.1:{number}"
    port = reactor.listenUDP(number, Echo(), "127.0.0.1")
    await client.insist(lambda: client.send(b"now?"), 0.05, 20)
    assert client.trouble is None
    await client.close()
    await port.stopListening()
