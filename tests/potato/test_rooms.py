import re

import pytest

from gamelobby import potato
from gamelobby.errors import (
    ConfigError,
    Disconnected,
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


def test_a_refusal_gives_its_text_and_leaves_no_room_open(net):
    server = serve(net, 1, 4, world=(world := Arena(Doorman)))
    with pytest.raises(Disconnected, match=r"^wrong password$"):
        net.join(server, "eve", options={"password": "open"})
    assert (server.rooms, world.handlers[0].calls) == ([], ["admit eve", "close"])
    assert refusal(net, server) == ("wrong password", "refused-by-game")


def test_a_long_refusal_is_cut_between_characters(net):
    class Wordy(Handler):
        def admit(self, guest):
            raise Refused("я" * 200)

    with pytest.raises(Disconnected, match=r"^я{126}$"):
        net.join(serve(net, 1, 4, world=Arena(Wordy)), "ada")


@pytest.mark.parametrize(
    ("handler", "argument"),
    [(Doorman, b"password=sesame"), (Handler, b":room=*")],
)
def test_where_forgery_could_harm_connect_draws_only_a_ping(net, handler, argument):
    server = serve(net, 2, 4, world=(world := Arena(handler)))
    raw = Raw(net, server, answers=False)
    ping, *more = raw.ask(frame(CONNECT, b"x", argument), wait=5)
    more += raw.ask(frame(READY, b"x")) + raw.ask(frame(2, b"a guess"), wait=5)
    assert set(more) == {ping}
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


def test_a_world_without_open_gets_rooms_and_sessions(net):
    server = serve(net, 3, 2, world=Echo())
    ada = play(net, server, room=NEW)
    bob = play(net, server, "bob", room=ada.room.lower(), resume=60)
    assert (bob.room, bob.has_session) == (ada.room, True)
    bob.send(b"heard by nobody")
    net.advance(1)
    assert bob.playing and ada.roster == {2: "bob"}


@pytest.mark.parametrize("options", [{"a": "x" * 4089}, {"a": 1}], ids=len)
def test_options_that_cannot_be_sent(net, options):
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
    locked = b":room=" + first.code.encode()
    assert refusal(net, server, locked) == ("that room is locked", "room-locked")
    server.rooms[2].locked = True
    assert refusal(net, server)[1] == "rooms-locked"
    code = b":room=" + second.code.encode()
    assert refusal(net, server, code) == ("that room is full", "room-full")


def test_the_lists_show_totals_and_only_public_rooms(net, log):
    server = serve(net, 3, 2)
    public, private = play(net, server), play(net, server, room=NEW)
    assert re.fullmatch("[2-9A-HJKMNP-Z]{6}", private.room)
    typed = f" {private.room[:3]} {private.room[3:].lower()} "
    server.rooms[1].locked = True
    assert play(net, server, room=typed).room == private.room
    listing = server.registry.get(1)
    assert (listing.players, listing.max_players, listing.version) == (3, 6, b"2.0")
    assert get(net, server, "/api/rooms").json() == {
        "rooms": [
            {
                "id": 1,
                "code": public.room,
                "label": "",
                "level": "raceway",
                "players": 1,
                "max_players": 2,
                "locked": False,
                "open": True,
            }
        ],
        "draining": False,
        "open": True,
    }
    shown = [get(net, server, path).body.decode() for path in ("/", "/api/games")]
    status = server.admin("status")
    assert private.room not in " ".join([*shown, *log.lines])
    assert f"private room {private.room}: raceway, 2 of 2 seats" in status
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


def test_an_address_that_floods_connect_pushes_out_only_itself(net):
    server, forger = serve(net, 1, 2), "100.1.1.1"
    real = Raw(net, server, answers=False)
    ping = real.ask(frame(CONNECT, b"real"))[-1]
    for _ in range(4200):
        Raw(net, server, forger, answers=False).send(frame(CONNECT, b"x"))
    net.advance(0.1)
    real.ask(pong(ping))
    assert [guest.nick for guest in server.rooms[0].guests.values()] == ["real"]
    assert reasons(net, server, forger) == ["no-pong"]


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


def test_seats_in_private_rooms_are_not_offered_on_the_lists(net):
    server = serve(net, 2, 2)
    for room in (None, None, NEW):
        play(net, server, room=room)
    listing = server.registry.get(1)
    assert (listing.players, listing.max_players) == (3, 3)
    assert not get(net, server, "/api/rooms").json()["open"]


def test_the_trusted_do_not_use_up_their_addresss_seats(net):
    server = serve(net, 1, 16, "--potato-max-address-players=1")
    for link in ("session", "session", "websocket"):
        play(net, server, link=link, address="127.0.0.1")
    with pytest.raises(Disconnected, match="too many players from this address"):
        play(net, server, link="websocket", address="127.0.0.1")
