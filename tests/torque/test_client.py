import attrs
import pytest

from gamelobby import torque
from gamelobby.errors import Unreachable
from tests.support import Socket, games, simulated
from tests.torque.engine import BYTES, ScriptedMaster, page
from tests.torque.test_server import fill_torque

SERVER = torque.Server(
    game_type=b"Potato",
    name=b"Scratch",
    mission_type=b"Deathmatch",
    mission=b"field.mis",
    players=1,
    max_players=8,
    version=4003,
    cpu=2000,
    info=b"an info line",
    status_text=b"ok",
)


@pytest.mark.parametrize("seed", range(5))
def test_a_long_list_survives_loss(seed):
    with simulated(seed, loss=0.3, duplication=0.1, reordering=0.2) as net:
        server = net.serve()
        fill_torque(server, 1500)
        found = net.run(torque.query_master(net.host(), server.address, timeout=15))
    assert len(found) == len(set(found)) == 1500


def test_silence_and_missing_pages_are_errors(net):
    server = net.serve()
    fill_torque(server, 500)
    with pytest.raises(Unreachable, match=r"no answer from 100\.9\.9\.9:28002"):
        net.run(torque.query_master(net.host(), "100.9.9.9"))
    net.intercept = lambda datagram: datagram.data[0] == 8 and datagram.data[6] == 1
    with pytest.raises(Unreachable, match="for 1 pages"):
        net.run(torque.query_master(net.host(), server.address))


def test_announce_list_and_query(net):
    master, host = net.serve("--no-potato"), net.host()
    net.loss = 1
    announcement = net.run(torque.announce(host, master.address, server=SERVER))
    net.loss = 0
    net.advance(6)
    announcement.update(attrs.evolve(SERVER, players=3))
    net.advance(1000)
    (listed,) = games(net, master)
    assert (listed["id"], listed["name"], listed["players"]) == (1, "Scratch", 3)

    def query(**fields):
        filter = torque.Filter(**fields)
        return net.run(torque.query_master(net.host(), master.address, filter=filter))

    assert query(min_players=3) == [(host.address, announcement.port)]
    assert query(min_players=4) == []
    details = net.run(torque.query_server(net.host(), host.address, announcement.port))
    assert details == attrs.evolve(SERVER, players=3, regions=0)
    net.run(announcement.close())


def test_an_announced_server_answers_as_engines_expect(net):
    master, host = net.serve(), net.host()
    announcement = net.run(
        torque.announce(host, master.address, server=SERVER, game_port=9)
    )
    engine = Socket(net, master, "torque")
    engine.to = (host.address, 9)
    for kind in ("ping", "game_info"):
        expected = BYTES[f"t3d4.{kind}_response_without_huffman"]
        assert engine.ask(BYTES[f"t3d4.{kind}_request"]) == [expected]
    assert engine.ask(b"\x0e\x01" + bytes(4)) == []
    with pytest.raises(ValueError, match="255"):
        announcement.update(attrs.evolve(SERVER, players=300))
    net.run(announcement.close())


def test_a_server_that_answers_only_one_of_the_two_questions(net):
    master, host = net.serve(), net.host()
    announcement = net.run(torque.announce(host, master.address, server=SERVER))

    def query(ignoring):
        net.intercept = lambda datagram: datagram.data[0] == ignoring
        return net.run(torque.query_server(net.host(), host.address, announcement.port))

    assert query(ignoring=14) == attrs.evolve(
        SERVER, name=b"", version=0, protocol=0, min_protocol=0, regions=0
    )
    with pytest.raises(Unreachable, match="answers pings, but does not describe"):
        query(ignoring=18)
    net.run(announcement.close())


def test_a_silent_master_is_trouble_until_it_asks(net):
    master = net.serve()
    net.loss = 1
    announcement = net.run(torque.announce(net.host(), master.address, server=SERVER))
    net.advance(6)
    assert str(announcement.trouble) == f"no answer from {master.address}:28002"
    net.loss = 0
    net.advance(6)
    assert announcement.trouble is None
    net.run(announcement.close())


def test_only_the_master_can_end_that_trouble(net):
    master, host = net.serve(), net.host()
    silent = net.host().address
    announcement = net.run(torque.announce(host, silent, server=SERVER, game_port=9))
    stranger = Socket(net, master, "torque")
    stranger.to = (host.address, 9)
    assert stranger.ask(b"\x0a" + bytes(5), wait=6) and announcement.trouble
    net.run(announcement.close())


@pytest.mark.parametrize("pages", [range(255), [0, *[300] * 999]], ids=["new", "odd"])
def test_a_master_cannot_keep_a_client_waiting(net, pages):
    master = ScriptedMaster(net, [page([], number, 255) for number in pages], gap=1)
    with pytest.raises(Unreachable, match=r"for \d+ pages"):
        net.run(torque.query_master(net.host(), master.address), timeout=70)
    master.close()


def test_a_page_is_no_longer_than_an_engine_would_read(net):
    master = ScriptedMaster(net, [page([("100.1.1.1", n) for n in range(9000)])])
    with pytest.raises(Unreachable):
        net.run(torque.query_master(net.host(), master.address))
