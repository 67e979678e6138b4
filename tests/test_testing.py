import pytest

from gamelobby.testing import Network
from tests.potato.raw import serve
from tests.support import Socket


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


def test_an_error_in_a_world_fails_the_block(log):
    with pytest.raises(RuntimeError, match="tick 10"), Network() as net:
        net.join(serve(net, world="FailsOnTick10"), "bob")
        net.advance(1)
    log.take_errors()


def test_waiting_has_an_end(net):
    with pytest.raises(TimeoutError):
        net.until(lambda: False, timeout=5)
