"""Many sockets that the reactor sees as one."""

import select
import socket

import pytest
from twisted.internet.testing import MemoryReactorClock

from gamelobby.net import _group, _transport
from gamelobby.net._group import ReaderGroup
from gamelobby.net._sockets import bind_all
from tests.net.test_transport import Recorder


@pytest.fixture
def ports(monkeypatch):
    """Make a group of four ports, in which each datagram takes 0.3 ms to handle."""
    clock, recorder = MemoryReactorClock(), Recorder()
    for module in (_group, _transport):
        monkeypatch.setattr(
            module,
            "perf_counter",
            lambda: 1 + clock.seconds() + 0.0003 * len(recorder.received),
        )
    group, transports = ReaderGroup(clock), []
    for _ in range(4):
        protocol = Recorder()
        protocol.received = recorder.received
        sockets = bind_all("test", socket.SOCK_DGRAM, ["127.0.0.1"], 0)
        transports.append((_transport.UDPTransport(group, protocol, sockets), sockets))
        transports[-1][0].startListening()

    def send(*numbers):
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            for number in numbers:
                transport, sockets = transports[number]
                client.sendto(b"%d" % number, transport.addresses[0])
                select.select(sockets, [], [], 5)

    yield clock, group, send, recorder.received
    for transport, _ in transports * 2:
        transport.stopListening()
    assert not clock.getReaders() and not clock.getDelayedCalls()


def test_it_rests_only_while_it_is_busy(ports):
    clock, group, send, received = ports
    send(0)
    group.doRead()
    assert clock.getReaders() == [group]
    send(1)
    group.doRead()
    assert clock.getReaders() == []
    clock.advance(_transport.REST_SECONDS)
    assert clock.getReaders() == [group]
    send(0, 1, 2)
    group.doRead()
    assert clock.getReaders() == [] and len(received) == 5


def test_a_flooded_socket_neither_holds_the_turn_nor_starves_the_others(ports):
    clock, group, send, received = ports
    send(*[0] * 20, 1, 2, 3)
    group.doRead()
    assert len(received) == 4 and clock.getReaders() == [group]
    group.doRead()
    assert {datagram for datagram, _ in received} == {b"0", b"1", b"2", b"3"}
