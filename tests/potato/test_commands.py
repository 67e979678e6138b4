"""The operator's side of the game: the log, kick, hidden names, bans and drain."""

import pytest

from gamelobby import potato
from gamelobby.errors import CommandError, Disconnected
from gamelobby.levels import LevelCache
from gamelobby.lobby import Lobby
from tests.potato.arena import Arena, health, play
from tests.potato.raw import CONNECT, QUIT, Raw, frame
from tests.support import fill, games, reasons


@pytest.fixture
def server(net):
    options = ["--potato-rate=10", "--potato-rooms=2", "--potato-max-players=2"]
    return net.serve(*options, world=Arena())


def test_joining_and_leaving_are_logged_but_not_forgeries(net, server, log):
    Raw(net, server, answers=False).ask(frame(CONNECT, b"forged"))
    raw = Raw(net, server).play(b"a\x1b{b}")
    code = server.rooms[0].code
    raw.ask(frame(QUIT))
    assert log.containing("Player") == [
        f"Player 2, a\ufffd{{b}}, joined room {code} from {raw.host}:{raw.port}",
        f"Player 2, a\ufffd{{b}}, left room {code}: quit",
    ]


def test_kick_takes_an_id_or_a_nick(net, server):
    nicks = ["2", "Zoë", "ZOE", "bob"]
    two, zoe, other, bob = (play(net, server, nick) for nick in nicks)
    with pytest.raises(CommandError, match=r"several players have that nick.*2, 3"):
        server.admin("kick", "zoe")
    with pytest.raises(CommandError, match="no player eve"):
        server.admin("kick", "eve")
    assert server.admin("kick", "2") == "kicked Zoë"
    server.admin("kick", " BOB", "--reason", "no spam")
    net.advance(1)
    assert two.playing and other.playing
    assert str(zoe.error) == "kicked by the operator"
    assert str(bob.error) == "kicked by the operator: no spam"


def test_hidden_names_cover_nicks(net, server):
    ada, rude = play(net, server), play(net, server, "RÜDE boy")
    server.admin("hide", "rude*")
    net.advance(1)
    assert ada.playing and str(rude.error) == "that nick is not allowed here"
    raw = Raw(net, server)
    assert raw.ask(frame(CONNECT, b"rude")) == [
        frame(QUIT, b"that nick is not allowed here")
    ]
    assert reasons(net, server, raw.host) == ["hidden-nick"]


def test_level_changes_one_room_or_all(net, server):
    for _ in range(3):
        play(net, server)
    server.admin("level", "hairpin", server.rooms[1].code.lower())
    assert [room.level for room in server.rooms] == ["raceway", "hairpin"]
    server.admin("level", "hairpin")
    assert [room.level for room in server.rooms] == ["hairpin", "hairpin"]
    with pytest.raises(CommandError, match="no room X"):
        server.admin("level", "hairpin", "X")


def test_drain_waits_for_the_rounds(net, server, log):
    fill(server, 1)
    ada, _, bob = (play(net, server) for _ in range(3))
    first, second = server.rooms
    drained = server.start_admin("drain")
    assert [game["game"] for game in games(net, server)] == ["Tetris"]
    assert health(net, server) == {"status": "degraded", "detail": "draining"}
    with pytest.raises(Disconnected, match="about to shut down"):
        net.join(server, "late", room=second.code)
    with pytest.raises(CommandError, match="draining"):
        server.admin("level", "hairpin")
    assert log.containing("rounds end, within 600 s")
    first.match.finished = True
    net.advance(30)
    assert (str(ada.error), ada.inbox) == ("the server is shutting down", [b"result"])
    assert bob.playing and len(games(net, server)) == 1 and not drained.called
    second.match.finished = True
    assert net.run(drained, timeout=1) == "drained; the server is stopping"
    net.advance(0.1)
    assert not server.running and "start hairpin" not in second.handler.calls


def test_drain_ends_on_time_and_a_second_one_joins_it(net, server):
    ada = play(net, server, resume=60, rate=5)
    with pytest.raises(CommandError, match="not a time"):
        server.admin("drain", "soon")
    began, first = net.now, server.start_admin("drain", "--for", "20s")
    net.outage(ada, 60)
    server.admin("drain")
    assert 20 <= net.now - began < 23.5 and first.called


def test_a_forged_client_does_not_hold_up_a_drain(net, server):
    Raw(net, server, answers=False).play()
    server.admin("drain")
    assert net.now < 1


def test_the_server_runs_on_a_plain_port_of_ones_own(net, tmp_path):
    host = net.host()
    lobby = Lobby(host, tmp_path, sockets=host.sockets)
    game = potato.PotatoServer(lobby, world=Arena())
    lobby.startService()
    port = host.listenUDP(4000, game)
    there, cache = net.host(), LevelCache(host, tmp_path / "cache")
    ada = net.run(potato.join(there, host.address, 4000, nick="ada", cache=cache))
    assert [(room.code, room.settings.goals) for room in game.rooms] == [(ada.room, 3)]
    net.run(ada.quit())
    port.stopListening()
    net.run(lobby.stopService())
