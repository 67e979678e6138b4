import re

import pytest

from gamelobby import potato
from gamelobby.errors import (
    ConfigError,
    Disconnected,
    GamelobbyError,
    LevelError,
    Refused,
)
from tests.potato.arena import Arena, Doorman, Handler, play
from tests.potato.raw import (
    ACCEPT,
    CONNECT,
    GAMESTATE,
    LEVEL,
    PING,
    QUIT,
    READY,
    Echo,
    Raw,
    frame,
    only,
    pong,
)
from tests.support import get, level_zip, reasons

NEW = potato.NEW_PRIVATE_ROOM


def serve(net, rooms, seats, *options, world=None):
    limits = (f"--potato-rooms={rooms}", f"--potato-max-players={seats}")
    return net.serve(*limits, "--potato-rate=10", *options, world=world or Arena())


def refusal(net, server, *arguments, host=None):
    """Return what a CONNECT is refused with, having checked that /why has it too."""
    raw = Raw(net, server, host)
    (quit,) = only(raw.ask(frame(CONNECT, b"x", *arguments)), QUIT)
    return quit[2:255].rstrip(b"\0").decode(), reasons(net, server, raw.host)[0]


def test_a_rooms_life(net):
    server = serve(net, 1, 4, world=Arena(Doorman))
    options = {"password": "sesame", "team": "é=1"}
    ada, bob = (play(net, server, nick, options=options) for nick in ("ada", "bob"))
    (room,) = server.rooms
    guest, first = room.guests[ada.id], room.match
    assert (guest.nick, guest.options, guest.plain) == ("ada", options, False)
    assert (guest.loading, guest.playing, guest.away) == (False, True, False)
    first.finished = True
    net.until(lambda: guest.loading)
    net.run(bob.quit())  # It is loading, so no match hears of this.
    net.until(lambda: guest.playing)
    assert (room.level, list(room.match.players)) == ("hairpin", [ada.id])
    assert ada.inbox == [b"result"]
    net.run(ada.quit())
    assert server.rooms == []
    assert room.handler.calls == [
        *["admit ada", "start raceway", "enter ada", "admit bob", "enter bob"],
        *["end raceway", "start hairpin", "exit bob", "exit ada", "end hairpin"],
        "close",
    ]


def test_a_refusal_gives_its_text_and_leaves_no_room_open(net):
    server = serve(net, 1, 4, world=(world := Arena(Doorman)))
    with pytest.raises(Disconnected, match=r"^wrong password$"):
        net.join(server, "eve", options={"password": "open"})
    assert (server.rooms, world.handlers[0].calls) == ([], ["admit eve", "close"])
    assert refusal(net, server) == ("wrong password", "refused-by-game")


def test_a_lost_refusal_is_repeated_without_asking_again(net):
    server, to_lose = serve(net, 1, 4, world=(world := Arena(Doorman))), [QUIT] * 3
    net.intercept = lambda d: d.data[0] in to_lose and to_lose.pop()
    with pytest.raises(Disconnected, match="wrong password"):
        net.join(server, "eve")
    assert (len(world.handlers), to_lose) == (1, [])


def test_a_long_refusal_is_cut_between_characters(net):
    class Wordy(Handler):
        def admit(self, guest):
            raise Refused("я" * 200)

    with pytest.raises(Disconnected, match=r"^я{126}$"):
        net.join(serve(net, 1, 4, world=Arena(Wordy)), "ada")


@pytest.mark.parametrize(
    ("handler", "argument"),
    [(Doorman, b"password=sesame"), (Handler, b":room=*"), (Handler, b":session=1")],
)
def test_where_forgery_could_harm_connect_draws_only_a_ping(net, handler, argument):
    server = serve(net, 2, 4, world=(world := Arena(handler)))
    raw = Raw(net, server, answers=False)
    (ping,) = raw.ask(frame(CONNECT, b"x", argument), wait=5)
    assert raw.ask(frame(READY, b"x")) + raw.ask(frame(2, b"a guess")) == []
    assert (ping[0], server.rooms) == (PING, [])
    assert {call for each in world.handlers for call in each.calls} <= {"close"}
    assert raw.ask(pong(ping))[0][0] == ACCEPT and len(server.rooms) == 1


def test_otherwise_a_plain_client_is_treated_as_ever(net):
    server = serve(net, 2, 4)
    ada, raw = play(net, server), Raw(net, server)
    accept, level, ping = raw.ask(frame(CONNECT, b"bob"))
    assert (accept, level) == (frame(ACCEPT, b"bob", b"2"), frame(LEVEL, b"raceway"))
    server.rooms[0].broadcast(b"news")
    server.rooms[0].send(2, b"news")
    heard = [ping, *raw.ask(frame(READY, b"bob"), wait=1)]
    assert {(each[0], len(each)) for each in heard} == {(1, 256), (34, 256), (64, 256)}
    assert (ada.roster, ada.inbox) == ({2: "bob"}, [b"news"])
    assert server.rooms[0].guests[2].plain
    assert server.rooms[0].guests[2].rtt == pytest.approx(0.02)


def test_a_world_without_open_gets_rooms_but_no_sessions(net):
    server = serve(net, 3, 2, world=Echo())
    ada = play(net, server, room=NEW)
    bob = play(net, server, "bob", room=ada.room.lower(), resume=60)
    assert (bob.room, bob.has_session, len(bob.state)) == (ada.room, False, 253)
    with pytest.raises(GamelobbyError, match="no sessions"):
        bob.send(b"hello")
    net.advance(1)
    assert (ada.roster, ada.rtt) == ({2: "bob"}, pytest.approx(0.02))
    assert play(net, serve(net, 1, 2, world=Echo())).room


@pytest.mark.parametrize(
    "options",
    [{"a": "x" * 240}, {"a=b": "c"}, {"": "c"}, {":room": "*"}, {"a": "\0"}, {"a": 1}],
)
def test_options_that_connect_cannot_carry(net, options):
    with pytest.raises(ValueError, match="option"):
        net.join(serve(net, 1, 1), "ada", options=options)


def test_a_quick_join_goes_to_the_fullest_open_room(net):
    server = serve(net, 3, 3)
    players = [play(net, server, "sam") for _ in range(5)]
    first, second = server.rooms
    assert [each.nick for each in players] == ["sam", "sam-2", "sam-3", "sam", "sam-5"]
    net.run(players[0].quit())
    net.run(players[1].quit())
    net.advance(0.3)
    assert (players[2].roster, players[3].roster) == ({}, {5: "sam-5"})
    assert play(net, server).room == second.code
    first.locked = True
    assert play(net, server).room not in (first.code, second.code)
    assert play(net, server, room=first.code).room == first.code
    server.rooms[2].locked = True
    assert refusal(net, server)[1] == "rooms-locked"
    code = b":room=" + second.code.encode()
    assert refusal(net, server, code) == ("that room is full", "room-full")


def test_the_lists_show_totals_and_only_public_rooms(net, log):
    server = serve(net, 3, 2)
    public, private = play(net, server), play(net, server, room=NEW)
    assert re.fullmatch("[2-9A-HJKMNP-Z]{6}", private.room)
    assert play(net, server, room=f" {private.room.lower()} ").room == private.room
    listing = server.registry.get(1)
    assert (listing.players, listing.max_players, listing.version) == (3, 6, b"2.0")
    assert get(net, server, "/api/rooms").json() == {
        "rooms": [
            {
                "code": public.room,
                "level": "raceway",
                "players": 1,
                "max_players": 2,
                "locked": False,
            }
        ]
    }
    shown = [get(net, server, path).body.decode() for path in ("/", "/api/games")]
    status = server.admin("status")
    assert private.room not in " ".join([*shown, status, *log.lines])
    assert f"room {public.room}: raceway, 1 of 2 seats" in status


def test_private_rooms_are_limited(net):
    server, home = serve(net, 4, 2), "100.1.1.1"
    for _ in range(2):
        Raw(net, server, home).ask(frame(CONNECT, b"x", b":room=*"))
    assert refusal(net, server, b":room=*", host=home)[1] == "too-many-rooms"
    play(net, server, room=NEW)
    assert refusal(net, server, b":room=*")[1] == "no-private-room"
    play(net, server)
    assert [room.private for room in server.rooms] == [True, True, True, False]


def test_one_room_is_always_public(net):
    why, _ = refusal(net, serve(net, 1, 2), b":room=*")
    assert why == "this server has no private rooms"


def test_wrong_codes_are_limited_for_each_address(net):
    server, guesser = serve(net, 2, 4), "100.1.1.1"
    code = b":room=" + play(net, server, room=NEW).room.encode()
    for _ in range(10):
        assert refusal(net, server, b":room=AAAAAA", host=guesser)[1] == "no-such-room"
    assert refusal(net, server, code, host=guesser)[1] == "too-many-guesses"
    assert only(Raw(net, server).ask(frame(CONNECT, b"x", code)), ACCEPT)
    net.advance(6)
    assert only(Raw(net, server, guesser).ask(frame(CONNECT, b"x", code)), ACCEPT)


@pytest.mark.parametrize("world", [Arena, Echo])
def test_plain_clients_that_arrive_together_all_get_seats(net, world):
    server = serve(net, 4, 8, world=world())
    crowd = [Raw(net, server, answers=False) for _ in range(30)]
    for raw in crowd:
        raw.send(frame(CONNECT, b"x"))
        raw.send(frame(READY, b"x"))
    net.advance(0.1)
    for raw in reversed(crowd):
        raw.send(pong(only(raw.take(), PING)[0]))
    net.advance(0.1)
    for raw in crowd:
        raw.send(frame(READY, b"x"))
    net.advance(0.3)
    assert [len(room.guests) for room in server.rooms] == [8, 8, 8, 6]
    assert all(only(raw.take(), GAMESTATE, QUIT)[-1][0] == GAMESTATE for raw in crowd)


def test_forged_clients_hold_no_room_against_real_ones(net):
    server = serve(net, 2, 1)
    real = [play(net, server)]
    Raw(net, server, answers=False).play()
    real.append(play(net, server, room=NEW))
    assert [list(room.guests) for room in server.rooms] == [[p.id] for p in real]


@pytest.mark.parametrize(("argument", "flood"), [(b"", 1100), (b":session=1", 4200)])
def test_an_address_that_floods_connect_pushes_out_only_itself(net, argument, flood):
    server, forger = serve(net, 1, 2), "100.1.1.1"
    real = Raw(net, server, answers=False)
    ping = real.ask(frame(CONNECT, b"real", argument))[-1]
    for _ in range(flood):
        Raw(net, server, forger, answers=False).send(frame(CONNECT, b"x", argument))
    net.advance(0.1)
    real.ask(pong(ping))
    assert [guest.nick for guest in server.rooms[0].guests.values()] == ["real"]
    assert reasons(net, server, forger) == ["too-many-waiting"]


def test_each_room_has_its_own_rotation(net):
    server = serve(net, 2, 1)
    ada, bob = play(net, server), play(net, server)
    first, second = server.rooms
    first.match.finished = True
    second.next_level("RACEWAY")
    match = second.match
    net.advance(1)
    assert (ada.level.name, second.match) == ("hairpin", match)
    match.finished = True
    net.advance(1)
    assert (bob.level.name, bob.inbox) == ("raceway", [b"result"])
    assert first.levels == ["raceway", "hairpin"]
    with pytest.raises(LevelError, match="no level 'moon'"):
        first.next_level("moon")


def test_a_room_on_a_newer_version_of_a_level(net, tmp_path):
    (tmp_path / "a.zip").write_bytes(old := level_zip(1))
    server = serve(net, 2, 2, f"--levels={tmp_path}", "--potato-level=a")
    play(net, server)
    server.rooms[0].locked = True
    (tmp_path / "a.zip").write_bytes(new := level_zip(2))
    server.admin("reload")
    newer = play(net, server).level
    assert newer.path.read_bytes() == new
    path = f"/levels/a.zip?sha256={newer.sha256}"
    url = f"http://{server.address}:28080{path}".encode()
    assert Raw(net, server).ask(frame(CONNECT))[1] == frame(LEVEL, b"a", url)
    assert get(net, server, path).body == new
    assert get(net, server, "/levels/a.zip").body == old


def test_states_may_be_sent_less_often_than_the_world_steps(net):
    server, states = net.serve("--potato-send-rate=20", world=Arena()), []
    play(net, server, on_state=states.append)
    net.advance(1.01)
    steps = [int(state.split()[1]) for state in states]
    assert steps == list(range(steps[0], steps[0] + 61, 3))


def test_a_worlds_settings_come_from_the_file_and_follow_reloads(net, tmp_path):
    config = tmp_path / "gamelobby.toml"
    config.write_text("[world]\ngoals = 5")
    server = net.serve(f"--config={config}", world=Arena())
    play(net, server)
    assert server.rooms[0].settings.goals == 5
    config.write_text("[world]\ngoals = 7")
    server.admin("reload")
    assert server.rooms[0].settings.goals == 7


def test_a_worlds_settings_are_flags_too(net):
    server = net.serve("--potato-world=tests.potato.arena:Arena", "--world-goals=9")
    play(net, server)
    assert server.rooms[0].settings.goals == 9
    with pytest.raises(ConfigError, match="unknown option --world-goals"):
        net.serve("--world-goals=9", world=Echo())
