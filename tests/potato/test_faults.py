"""What goes wrong in worlds and levels, and what the operator then sees."""

import gc
import random
import sys
import weakref

import pytest
from twisted.internet.defer import Deferred

from gamelobby import potato
from gamelobby.errors import ConfigError, Disconnected
from gamelobby.potato.racer import Racer
from tests.potato.arena import Arena, Doorman, Handler, Match, health, play
from tests.potato.raw import CONNECT, QUIT, READY, Echo, Raw, frame, only
from tests.support import level_zip, make_zip, metric


def serve(net, world, *options):
    return net.serve("--potato-rate=10", *options, world=world)


@pytest.mark.parametrize("method", ["enter", "exit", "start", "end", "away", "close"])
def test_an_error_ends_one_room_and_its_handler_still_hears_all(net, log, method):
    world = Arena()
    server = serve(net, world, "--potato-rooms=2", "--potato-timeout=1")
    ada, bob = play(net, server, resume=9), play(net, server, "bob")
    room = server.rooms[0]
    room.locked = True
    bystander = play(net, server, "eve")
    world.broken = {method}
    if method == "enter":
        room.locked = False
        net.join(server, "joe", room=room.code)
    elif method == "away":
        net.outage(ada, 2)
    elif method in ("start", "end"):
        room.match.finished = True
    else:
        room.kick(ada.id)
        room.kick(bob.id) if method == "close" else None
    net.advance(4)
    world.broken = set()
    assert [str(error) for error in log.take_errors()] == [f"broken {method}"]
    assert str(bob.error) == ("kicked" if method == "close" else "the game failed")
    assert bystander.playing and [each.code for each in server.rooms] == [
        bystander.room
    ]
    calls = room.handler.calls
    entered = sorted(call[6:] for call in calls if call.startswith("enter"))
    assert sorted(call[5:] for call in calls if call.startswith("exit")) == entered
    assert (calls.count("end raceway"), calls.index("close")) == (1, len(calls) - 1)


def test_an_error_in_admit_or_message_costs_only_that(net, log):
    server = serve(net, world := Arena(Doorman))
    ada = play(net, server, options={"password": "sesame"})
    world.broken = {"admit"}
    with pytest.raises(Disconnected, match="the game failed"):
        net.join(server, "bob")
    ada.send(b"choke"), ada.send(b"fine")
    net.advance(1)
    assert (ada.inbox, len(log.take_errors())) == ([b"fine"], 2)
    assert health(net, server)["status"] == "ok"


def test_a_world_that_raises_on_every_join(net, log):
    class Unjoinable(Echo):
        mended = False

        def join(self, player, nick):
            if not Unjoinable.mended:
                raise RuntimeError("no entry")
            super().join(player, nick)

    server = serve(net, Unjoinable())
    for _ in range(3):
        assert Raw(net, server).play().take()[-1] == frame(QUIT, b"the game failed")
    net.advance(30)
    assert len(log.containing("was aborted by RuntimeError: no entry")) == 3
    assert len(log.take_errors()) == 1
    assert metric(net, server, "gamelobby_potato_aborted_rounds_total") == 3
    assert health(net, server)["status"] == "degraded"
    Unjoinable.mended = True
    play(net, server)
    assert health(net, server)["status"] == "ok"


def test_health_recovers_from_a_failed_start_without_a_player(net, log):
    server = serve(net, world := Arena())
    world.broken = {"start"}
    with pytest.raises(Disconnected, match="the game failed"):
        net.join(server, "ada")
    net.advance(10)
    assert health(net, server) == {"status": "down", "detail": "the world cannot start"}
    world.broken = set()
    net.advance(2)
    assert (health(net, server)["status"], server.rooms) == ("ok", [])
    assert len(log.take_errors()) == len(log.containing("was aborted")) == 1


@pytest.mark.parametrize(
    ("method", "result", "error"),
    [
        ("view", "text", "Wrong.view must be bytes, not str"),
        ("view", None, "Wrong.view must be bytes, not NoneType"),
        ("start", None, "Wrong.start must return an IMatch, not None"),
        ("open", None, "Wrong.open must return a RoomHandler, not None"),
    ],
)
def test_a_wrong_result_is_named(net, log, method, result, error):
    wrong = type("Wrong", (Echo,), {method: lambda self, argument: result})
    heard = Raw(net, serve(net, wrong())).play().take(0.2)
    assert heard in ([], [frame(QUIT, b"the game failed")])
    assert [str(each) for each in log.take_errors()] == [error]


async def later(self, guest):
    pass


@pytest.mark.parametrize(
    ("admit", "error"),
    [
        (later, "Lax.admit must not be async"),
        (lambda self, guest: False, "Lax.admit must return None"),
        (lambda self, guest: Deferred(), "Lax.admit must return None"),
    ],
)
def test_an_admit_that_does_not_decide_lets_nobody_in(net, log, admit, error):
    server = serve(net, Arena(type("Lax", (Handler,), {"admit": admit})))
    with pytest.raises(Disconnected, match="the game failed"):
        net.join(server, "eve")
    assert str(*log.take_errors()).startswith(error)


def test_a_handler_needs_a_start(net, log):
    class Lazy(Arena):
        def open(self, room):
            return potato.RoomHandler(room)

    with pytest.raises(Disconnected):
        net.join(serve(net, Lazy()), "ada")
    assert str(*log.take_errors()) == "RoomHandler must have a start method"


@pytest.mark.parametrize(
    ("view", "error"),
    [
        (random.Random(1).randbytes(4097), "bytes when deflated, and may have 4096"),
        (bytes(65537), "a view has 65537 bytes, and may have 65536"),
    ],
    ids=["noise", "zeros"],
)
def test_a_view_that_is_too_large_for_any_link(net, log, view, error):
    server = serve(net, Arena())
    ada = play(net, server)
    server.rooms[0].match.state = view
    net.advance(1)
    assert str(ada.error) == "the game failed"
    assert error in str(*log.take_errors())


def test_a_kick_in_the_middle_of_a_step_is_safe(net):
    class Strict(Handler):
        def start(self, loaded):
            match = Match(loaded)
            match.step = lambda s: [self.room.kick(id, "out") for id in match.players]
            return match

    ada = net.join(serve(net, Arena(Strict)), "ada")
    net.advance(1)
    assert str(ada.error) == "out"


def test_changes_of_level_give_no_more_time_to_load(net):
    server = serve(net, Echo(), "--potato-loading-limit=20", "--potato-round=3")
    play(net, server, rate=5)
    idler = Raw(net, server)
    assert not only(idler.ask(frame(CONNECT, b"idler"), wait=19), QUIT)
    assert only(idler.take(2), QUIT) == [frame(QUIT, b"loading took too long")]


def test_a_world_is_found_beside_the_file_that_names_it(net, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "beside.py").write_text("from tests.potato.raw import Echo as World")
    (tmp_path / "a.toml").write_text('[potato]\nworld = "beside:World"')
    assert net.serve(f"--config={tmp_path}/a.toml").registry.get(1).game == b"Echo"
    del sys.modules["beside"]


def test_the_server_keeps_no_old_match_room_or_player(net):
    server, made = serve(net, Arena(), "--potato-rooms=2"), []
    stayer = play(net, server, rate=5)
    for _ in range(5):
        guest = Raw(net, server)
        guest.ask(frame(CONNECT, b"x", b":room=*"))
        guest.ask(frame(READY, b"x"), wait=0.3)
        public, private = server.rooms
        made += map(weakref.ref, [public.match, private, *private.guests.values()])
        guest.ask(frame(QUIT))
        public.match.finished = True
        net.advance(0.5)
    del private, public.handler.world.handlers[1:]
    gc.collect()
    assert stayer.playing and [each() for each in made] == [None] * 15


def test_many_unplayable_levels_are_one_line(net, log, tmp_path):
    for number in range(210):
        (tmp_path / f"map{number}.zip").write_bytes(make_zip({"map.bsp": b""}))
    serve(net, Racer(), f"--levels={tmp_path}")
    (line,) = log.containing("cannot play")
    assert "210 levels" in line and "track.toml" in line and len(line) < 300


@pytest.mark.parametrize("replacement", [None, make_zip({"map.bsp": b""})], ids=bool)
def test_a_level_in_the_rotation_is_withdrawn(net, log, tmp_path, replacement):
    (path := tmp_path / "zoo.zip").write_bytes(level_zip())
    options = [f"--levels={tmp_path}", "--potato-level=zoo"]
    server = serve(net, Racer(), *options)
    path.write_bytes(replacement) if replacement else path.unlink()
    server.admin("reload")
    report = health(net, server)
    assert report["status"] == "degraded" and "zoo" in report["detail"]
    assert len(log.containing("the next start will be refused")) == 1
    assert play(net, server).level.name == "zoo"
    with pytest.raises(ConfigError, match="zoo"):
        serve(net, Racer(), *options)
    path.write_bytes(level_zip(1))
    server.admin("reload")
    assert health(net, server)["status"] == "ok"


def test_looking_at_the_rotation_does_not_move_it(net, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.zip").write_bytes(level_zip())
    server = serve(net, Echo(), f"--levels={tmp_path}", "--no-bundled-levels")
    net.run(play(net, server).quit())
    net.advance(0.1)
    (tmp_path / "a.zip").rename(tmp_path / "a.away")
    server.admin("reload")
    assert "level b" in server.admin("status")
    (tmp_path / "a.away").rename(tmp_path / "a.zip")
    server.admin("reload")
    assert "level a" in server.admin("status")


def test_a_game_without_any_level(net):
    with pytest.raises(ConfigError, match="no level to play"):
        serve(net, Echo, "--no-bundled-levels")
