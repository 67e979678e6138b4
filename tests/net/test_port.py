"""The port and its routes, on real loopback sockets."""

import errno
import socket
import sys
from contextlib import ExitStack

import pytest
from twisted.internet.task import deferLater
from twisted.internet.testing import MemoryReactorClock

from gamelobby import ogc, torque
from gamelobby.net import _port, _routes
from gamelobby.net._sockets import bind_all
from gamelobby.ogc._server import OGCServer
from gamelobby.ogc._settings import OGCSettings
from gamelobby.torque._server import TorqueServer
from gamelobby.torque._settings import TorqueSettings

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux's socket options"
)


@pytest.fixture
def pair():
    """A wildcard port that notes what it receives, and a client of it."""
    with ExitStack() as stack:

        def make():
            (sock,) = bind_all("test", socket.SOCK_DGRAM, ["0.0.0.0"], 0)
            received = []
            port = _port.Port(
                MemoryReactorClock(), sock, lambda *args: received.append(args)
            )
            stack.callback(port.close)
            client = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            client.settimeout(5)
            return port, received, client

        yield make


@pytest.mark.parametrize("linux", [pytest.param(True, marks=linux_only), False])
@pytest.mark.parametrize("sizes", [[9], [1192] * 60 + [16], [50, 60, 50], [50, 60]])
def test_pages_arrive_the_same_with_or_without_linux(pair, monkeypatch, linux, sizes):
    monkeypatch.setattr(_routes, "LINUX", linux)
    port, received, client = pair()
    client.sendto(b"", ("127.0.0.1", port.number))
    port.read(1)
    ((datagram, address, route),) = received
    bodies = [bytes([n]) * size for n, size in enumerate(sizes)]
    assert route.write_all(b"header", _routes.Run(bodies), address) == len(bodies)
    assert [client.recv(2000) for _ in bodies] == [b"header" + body for body in bodies]
    assert (datagram, route.contacted_by(address[0])) == (b"", "127.0.0.1")


@linux_only
@pytest.mark.parametrize("code", [errno.EMSGSIZE, errno.EIO])
def test_a_refused_segmented_send_falls_back(pair, code):
    port, _, client = pair()
    client.bind(("127.0.0.1", 0))
    route = port.route("127.0.0.1", "")

    def refuse(*args):
        raise OSError(code, "no")

    route._sendmsg = refuse
    assert route.write_all(b"h", _routes.Run([b"1", b"2"]), client.getsockname()) == 2
    assert [client.recv(9), client.recv(9)] == [b"h1", b"h2"]


def test_a_send_never_raises(pair):
    port, _, _ = pair()
    assert not port.route("127.0.0.1", "").write(bytes(70000), ("127.0.0.1", 9))


def test_a_read_ends_with_its_slice_even_for_empty_datagrams(pair, monkeypatch):
    port, received, client = pair()
    for _ in range(50):
        client.sendto(b"", ("127.0.0.1", port.number))
    monkeypatch.setattr(
        _port, "perf_counter", lambda: len(received) * _port._READ_SECONDS / 9.5
    )
    port.doRead()
    assert len(received) == 10


def test_a_busy_port_lets_datagrams_gather_and_misses_none(pair):
    port, received, client = pair()
    reactor, port.busy = port._reactor, True
    port.start()
    port.doRead()
    client.sendto(b"", ("127.0.0.1", port.number))
    assert port.reading and reactor.getReaders() == []
    reactor.advance(_port._REST_SECONDS)
    assert reactor.getReaders() == [port]
    port.doRead()
    port.close()
    assert len(received) == 1 and not reactor.getDelayedCalls()


async def test_the_servers_also_run_on_plain_listenudp(net):
    from twisted.internet import reactor

    lobby = net.serve("--no-ogc", "--no-torque", "--no-http")._assembly.lobby
    servers = OGCServer(lobby, OGCSettings()), TorqueServer(lobby, TorqueSettings())
    ports = [reactor.listenUDP(0, server, "127.0.0.1") for server in servers]
    at_ogc, at_torque = (("127.0.0.1", port.getHost().port) for port in ports)
    announced = await torque.announce(
        reactor, *at_torque, server=torque.Server(game_type=b"T")
    )
    while not await torque.query_master(reactor, *at_torque):
        await deferLater(reactor, 0.01)
    found = await ogc.list_games(reactor, *at_ogc, quiet=0.3)
    await announced.close()
    for port in ports:
        await port.stopListening()
    assert [(e.game, e.host) for e in found] == [
        (b"Potato", "127.0.0.1"),
        (b"T", "127.0.0.1"),
    ]
