import pytest
from twisted.internet.protocol import DatagramProtocol

from gamelobby.errors import ConfigError
from gamelobby.testing import Network
from tests.potato.arena import Arena, play
from tests.potato.raw import serve
from tests.support import Socket, fill


def echoes(seed, **weather):
    with Network(seed, **weather) as net:
        server = net.serve()
        sender, receiver = Socket(net, server, "ogc"), Socket(net, server, "ogc")
        sender.to = (receiver.host, receiver.port)
        for number in range(200):
            sender.send(bytes([number]))
        return [datagram[0] for datagram in receiver.take(1)]


def test_the_weather_is_as_asked_and_follows_the_seed():
    assert echoes(0) == list(range(200))
    assert 140 < len(echoes(0, loss=0.2)) < 180
    assert 220 < len(echoes(0, duplication=0.2)) < 260
    assert (
        echoes(0, reordering=0.2)
        != sorted(echoes(0, reordering=0.2))
        == list(range(200))
    )
    assert echoes(1, loss=0.5) == echoes(1, loss=0.5) != echoes(2, loss=0.5)


def trace(seed):
    datagrams = []
    with Network(seed, loss=0.2, reordering=0.2, latency=0.03) as net:
        # A session's key is never seeded, so only the lengths of its bytes repeat.
        net.intercept = lambda d: datagrams.append((net.now, len(d.data), *d[1:]))
        server = net.serve("--potato-rooms=2", "--potato-max-players=2", world=Arena())
        fill(server, 300)
        Socket(net, server, "ogc").send(b"LISTALL:")
        players = [play(net, server, resume=5) for _ in range(3)]
        net.rebind(players[0])
        net.outage(players[1], 0.5)
        server.admin("level", "hairpin")
        net.advance(1)
    return datagrams


def test_one_seed_gives_one_trace():
    assert trace(1) == trace(1) != trace(2)


def test_an_error_in_a_world_fails_the_block(log):
    with pytest.raises(RuntimeError, match="tick 10"), Network() as net:
        net.join(serve(net, world="FailsOnTick10"), "bob")
        net.advance(1)
    log.take_errors()


def test_waiting_has_an_end(net):
    with pytest.raises(TimeoutError):
        net.until(lambda: False, timeout=5)


class Endpoint(DatagramProtocol):
    noisy = False

    def __init__(self, host, port=0):
        self.heard = []
        self.socket = (host.address, host.listenUDP(port, self).getHost().port)

    def datagramReceived(self, datagram, addr):
        self.heard.append(addr)

    def call(self, net, socket):
        self.transport.write(b"", socket)
        net.advance(0.1)


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_router_translates_and_lets_in_only_answers(net, symmetric):
    router = net.router(symmetric=symmetric)
    inner = Endpoint(router.host(), 5000)
    first, second, stranger = (Endpoint(net.host()) for _ in range(3))
    for outer in (first, second):
        inner.call(net, outer.socket)
    seen = first.heard + second.heard
    assert (seen == [(router.address, 5000)] * 2) != symmetric
    assert (seen[0] != seen[1]) == symmetric
    for outer in (stranger, first):
        outer.call(net, seen[0])
        outer.call(net, inner.socket)
    assert inner.heard == [first.socket]


def test_a_forwarded_port_is_open_and_neighbours_meet_on_the_lan(net):
    router = net.router(symmetric=True)
    router.forward(5000, host := router.host())
    inner, neighbour = Endpoint(host, 5000), Endpoint(router.host())
    stranger = Endpoint(net.host())
    for caller in (stranger, neighbour):
        caller.call(net, (router.address, 5000))
        caller.call(net, inner.socket)
    assert inner.heard == [stranger.socket, neighbour.socket]


def test_a_host_can_be_cut_off_and_can_change_its_ports(net):
    host, server = net.host(), Endpoint(net.host())
    client = Endpoint(host)
    host.cut_off(1)
    client.call(net, server.socket)
    server.call(net, client.socket)
    net.advance(1)
    host.rebind()
    client.call(net, server.socket)
    (moved,) = server.heard
    server.call(net, client.socket)
    server.call(net, moved)
    assert moved != client.socket and client.heard == [server.socket]


def test_delayed_calls_can_be_moved_and_cancelled(net):
    host, times = net.host(), []
    calls = [host.callLater(2, lambda: times.append(net.now)) for _ in range(4)]
    calls[0].reset(3)
    calls[1].reset(1)
    calls[2].cancel()
    assert len(host.getDelayedCalls()) == 3
    net.advance(5)
    assert times == [1, 2, 3]


def test_a_server_that_cannot_start_leaves_its_ports_free(net):
    with pytest.raises(ConfigError, match="UDP 7: Address already in use"):
        net.serve("--ogc-port=7", "--torque-port=7", address="198.18.9.9")
    assert net.serve("--ogc-port=7", address="198.18.9.9").running


def test_port_0_picks_a_port(net):
    server = net.serve("--ogc-port=0", "--torque-port=0")
    fill(server, 1)
    assert 0 != server.ports["ogc"] != server.ports["torque"] != 0
    assert Socket(net, server, "ogc").ask(b"LISTGAMES:Tetris")
