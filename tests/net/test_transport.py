"""The transport and its reply paths, on real loopback sockets."""

import errno
import socket
from contextlib import ExitStack

import pytest
from twisted.internet.interfaces import IListeningPort, IUDPTransport
from twisted.internet.protocol import DatagramProtocol
from twisted.internet.task import deferLater
from twisted.internet.testing import MemoryReactorClock
from zope.interface.verify import verifyObject

from gamelobby import ogc, torque
from gamelobby.net import DatagramBatch, _paths, _transport
from gamelobby.net._sockets import bind_all
from gamelobby.ogc._server import OGCServer
from gamelobby.ogc._settings import OGCSettings
from gamelobby.torque._server import TorqueServer
from gamelobby.torque._settings import TorqueSettings
from tests.support import linux_only


class Recorder(DatagramProtocol):
    noisy = False

    def __init__(self):
        self.received = []

    def datagramReceived(self, datagram, addr):
        self.received.append((datagram, addr))


@pytest.fixture
def clock():
    return MemoryReactorClock()


@pytest.fixture
def pair(clock):
    """Make a wildcard transport, the list of what it receives, and a client."""
    with ExitStack() as stack:

        def make():
            sockets = bind_all("test", socket.SOCK_DGRAM, ["0.0.0.0"], 0)
            recorder = Recorder()
            transport = _transport.UDPTransport(clock, recorder, sockets)
            transport.startListening()
            stack.callback(transport.stopListening)
            client = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            client.settimeout(5)
            client.connect(("127.0.0.1", transport.getHost().port))
            return transport, recorder.received, client

        yield make


def test_it_is_a_udp_transport_and_a_listening_port(pair):
    transport, _, client = pair()
    assert verifyObject(IUDPTransport, transport)
    assert verifyObject(IListeningPort, transport)
    transport.write(b"plain", client.getsockname())
    assert client.recv(9) == b"plain"


@linux_only
def test_a_reply_comes_from_the_address_that_was_contacted(pair):
    transport, received, client = pair()
    client.connect(("127.0.0.2", transport.getHost().port))
    client.send(b"")
    transport.read(1)
    ((_, address),) = received
    transport.write(b"reply", address)
    assert address == client.getsockname()
    assert client.recvfrom(9) == (b"reply", client.getpeername())


@pytest.mark.parametrize("linux", [pytest.param(True, marks=linux_only), False])
@pytest.mark.parametrize("sizes", [[9], [1192] * 60 + [16], [50, 60, 50], [50, 60]])
def test_pages_arrive_the_same_with_or_without_linux(pair, monkeypatch, linux, sizes):
    monkeypatch.setattr(_paths, "LINUX", linux)
    transport, received, client = pair()
    client.send(b"")
    transport.read(1)
    ((datagram, address),) = received
    bodies = DatagramBatch(bytes([n]) * size for n, size in enumerate(sizes))
    assert address.path.send_batch(b"header", bodies, address) == len(bodies)
    assert [client.recv(2000) for _ in bodies] == [b"header" + body for body in bodies]
    assert (datagram, address.path.local) == (b"", "127.0.0.1" if linux else "")


@linux_only
@pytest.mark.parametrize("code", [errno.EMSGSIZE, errno.EIO])
def test_a_refused_segmented_send_falls_back(pair, code):
    transport, _, client = pair()
    path = transport.path_to("127.0.0.1")

    def refuse(*args):
        raise OSError(code, "no")

    path._sendmsg = refuse
    assert path.send_batch(b"h", DatagramBatch([b"1", b"2"]), client.getsockname()) == 2
    assert [client.recv(9), client.recv(9)] == [b"h1", b"h2"]


def test_a_read_ends_with_its_slice_even_for_empty_datagrams(pair, clock, monkeypatch):
    _, received, client = pair()
    for _ in range(50):
        client.send(b"")
    monkeypatch.setattr(
        _transport,
        "perf_counter",
        lambda: len(received) * _transport.READ_SECONDS / 9.5,
    )
    clock.getReaders()[0].doRead()
    assert len(received) == 10


def test_a_gathering_port_rests_and_misses_nothing(pair, clock):
    transport, received, client = pair()
    (reader,) = clock.getReaders()
    transport.gather(True)
    reader.doRead()
    client.send(b"")
    assert transport.reading and clock.getReaders() == []
    clock.advance(_transport.REST_SECONDS)
    assert len(received) == 1
    transport.gather(False)
    clock.advance(_transport.REST_SECONDS)
    assert clock.getReaders() == [reader]
    transport.gather(True)
    reader.doRead()
    transport.stopListening()
    assert not clock.getDelayedCalls()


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
