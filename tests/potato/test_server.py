import hashlib

import pytest

from gamelobby.errors import CommandError, ConfigError
from tests.potato.raw import (
    ACCEPT,
    CONNECT,
    CONTROLLER,
    GAMESTATE,
    JOIN,
    LEVEL,
    PART,
    PING,
    PONG,
    QUIT,
    READY,
    Raw,
    frame,
    only,
    pong,
    serve,
)
from tests.support import fill, games, get, level_zip, make_zip


@pytest.fixture
def server(net):
    return serve(net)


def players(server):
    return server.registry.get(1).players


def test_the_documents_story(net, server):
    alice, bob = Raw(net, server).play(b"alice"), Raw(net, server)
    accept, level, ping = bob.ask(frame(CONNECT, b"bob"))
    assert (accept, level, ping[0]) == (
        frame(ACCEPT, b"bob", b"2"),
        frame(LEVEL, b"raceway"),
        PING,
    )
    assert only(alice.take(), JOIN) == []
    assert bob.ask(frame(READY, b"bob"))[0] == frame(JOIN, b"alice", b"1")
    assert only(alice.take(), JOIN) == [frame(JOIN, b"bob", b"2")]
    states = bob.ask(frame(CONTROLLER, b"up", b"left"), wait=1)
    assert len(states) == 60 and b" up\0left" in states[-1]
    assert players(server) == 2

    bob.ask(frame(CONTROLLER, b"finish"))
    assert alice.take(0.5)[-1] == frame(LEVEL, b"hairpin")
    assert only(alice.ask(frame(READY, b"alice")), JOIN) == []
    bob.ask(frame(READY, b"bob"))
    assert only(alice.take(), JOIN) == [frame(JOIN, b"bob", b"2")]

    bob.ask(frame(QUIT))
    assert only(alice.take(), PART) == [frame(PART, b"2")]
    assert (bob.take(1), players(server)) == ([], 1)
    server.stop()
    assert alice.take(1)[-1] == frame(QUIT, b"the server is shutting down")


def test_anyone_may_ping_but_strangers_get_nothing_else(net, server):
    stranger = Raw(net, server)
    assert stranger.ask(frame(PING, b"a\0", b"\xff")) == [frame(PONG, b"a\0", b"\xff")]
    for command in (PONG, READY, QUIT, LEVEL, CONTROLLER, GAMESTATE):
        assert stranger.ask(frame(command, b"1")) == []


@pytest.mark.parametrize(
    ("options", "replies"), [((), 0), (("--potato-no-checksum",), 1)]
)
def test_a_wrong_checksum(net, options, replies):
    answer = Raw(net, serve(net, *options)).ask(frame(PING)[:-1] + b"?")
    assert answer == [frame(PONG)] * replies


def test_a_malformed_frame_is_no_sign_of_life(net, server):
    player = Raw(net, server).play()
    player.answers = False
    for _ in range(16):
        received = player.ask(frame(0x7F), wait=1)
        if only(received, QUIT):
            break
    assert only(received, QUIT) == [frame(QUIT, b"timed out")]


def test_nicks_are_adjusted(net, server):
    wanted = [b"Bob", b"bob", b"", "é".encode() * 100, b"a\n\x1b\xff", b"Bob"]
    given = [
        Raw(net, server).ask(frame(CONNECT, n))[0][2:].split(b"\0")[0] for n in wanted
    ]
    assert [nick.decode() for nick in given] == [
        "Bob",
        "bob-2",
        "Player",
        "é" * 16,
        "a\ufffd\ufffd\ufffd",
        "Bob-6",
    ]


def test_a_repeated_connect_gets_the_same_id(net, server):
    bob = Raw(net, server)
    assert bob.ask(frame(CONNECT, b"bob")) == bob.ask(frame(CONNECT, b"other"))


def test_level_is_repeated_ever_more_slowly(net, server):
    bob = Raw(net, server)
    bob.ask(frame(CONNECT, b"bob"), wait=0.5)
    assert [n for n in range(1, 30) if only(bob.take(1), LEVEL)] == [1, 3, 7, 15, 23]


def test_a_ready_for_another_level_gets_level_again(net, server):
    bob = Raw(net, server)
    bob.ask(frame(CONNECT, b"bob"))
    assert bob.ask(frame(READY, b"bob", b"hairpin")) == [frame(LEVEL, b"raceway")]
    assert bob.ask(frame(READY, b"bob", b"RaceWay"))[0][0] == GAMESTATE


def test_a_repeated_ready_gets_the_roster(net, server):
    alice, _, carol = (Raw(net, server).play(nick) for nick in (b"a", b"b", b"c"))
    carol.ask(frame(QUIT))
    alice.take()
    roster = [frame(JOIN, b"b", b"2"), frame(PART, b"3")]
    assert only(alice.ask(frame(READY, b"a"), wait=31), JOIN, PART) == roster
    assert only(alice.ask(frame(READY, b"a")), JOIN, PART) == roster[:1]


def test_nobody_hears_of_a_player_who_never_joined(net, server):
    alice, bob = Raw(net, server).play(), Raw(net, server)
    bob.ask(frame(CONNECT, b"bob"))
    bob.ask(frame(QUIT))
    assert only(alice.take(1), JOIN, PART) == []


def test_a_big_roster_is_paced(net):
    server = serve(net, "--potato-max-players", "100", "--potato-rate", "10")
    for _ in range(60):
        Raw(net, server).play()
    last = Raw(net, server).play()
    bursts = [len(only(last.take(wait), JOIN)) for wait in (0, *[0.1] * 6)]
    assert max(bursts) == 16 and sum(bursts) == 60


@pytest.mark.parametrize(
    ("ready", "answers", "seconds"),
    [(True, False, 15), (False, False, 120), (False, True, 600)],
)
def test_time_outs(net, ready, answers, seconds):
    server = serve(net, "--potato-rate", "10")
    bob = Raw(net, server)
    bob.play() if ready else bob.ask(frame(CONNECT, b"bob"))
    bob.answers = answers
    heard = bob.take(seconds - 1)
    assert only(heard, QUIT) == [] and len(only(heard, PING)) >= seconds // 4
    assert only(bob.take(2), QUIT) and players(server) == 0


def test_a_full_server_says_so(net):
    server = serve(net, "--potato-max-players", "10")
    replies = [Raw(net, server, "100.1.1.1").ask(frame(CONNECT))[0] for _ in range(9)]
    replies += [Raw(net, server).ask(frame(CONNECT))[0] for _ in range(3)]
    assert replies[8] == frame(QUIT, b"too many players from this address")
    assert replies[11] == frame(QUIT, b"the server is full")
    assert players(server) == 10


def test_an_unproven_peer_gets_three_frames_for_one_and_no_seat(net, server):
    Raw(net, server).play(b"alice")
    bob = Raw(net, server, answers=False)
    assert len(bob.ask(frame(CONNECT, b"bob"), wait=10)) == 3
    heard = bob.ask(frame(READY, b"bob"), wait=5)
    assert [each[0] for each in heard] == [PING] * 3
    assert len(bob.ask(frame(PING), wait=5)) == 3
    assert len(bob.ask(frame(PONG, b"a guess"), wait=5)) == 3
    assert (bob.take(5), players(server)) == ([], 1)
    after_proof = bob.ask(pong(heard[0]), wait=1)
    assert after_proof[0] == frame(JOIN, b"alice", b"1") and len(after_proof) > 50


def test_level_comes_again_if_the_room_plays_another(net, server):
    bob = Raw(net, server, answers=False)
    _, level, ping = bob.ask(frame(CONNECT, b"bob"))
    bob.ask(frame(READY, b"bob"))
    Raw(net, server).play(b"bob")
    server.admin("level", "hairpin")
    assert level == frame(LEVEL, b"raceway")
    assert only(bob.ask(pong(ping), wait=0.5), ACCEPT, LEVEL, GAMESTATE) == [
        frame(ACCEPT, b"bob-1", b"1"),
        frame(LEVEL, b"hairpin"),
    ]


def test_a_trusted_client_need_not_answer_ping(net):
    server = serve(net, "--trust=100.1.1.1")
    assert only(Raw(net, server, "100.1.1.1", answers=False).play().take(), GAMESTATE)


def test_a_client_may_quit_and_connect_again_at_once(net, server):
    bob = Raw(net, server).play()
    bob.send(frame(QUIT))
    assert only(bob.play().take(), GAMESTATE, QUIT)[-1][0] == GAMESTATE
    assert list(server.rooms[0].guests) == [2]


def test_forged_connects_keep_nobody_out(net, server):
    def flood():
        for _ in range(500):
            forger = Raw(net, server, answers=False)
            forger.send(frame(CONNECT, b"x"))
            forger.send(frame(READY, b"x"))
            net.advance(0.001)

    flood()
    assert (server.rooms, players(server)) == ([], 0)
    real = Raw(net, server).play()
    flood()
    assert len(only(real.take(2)[-70:], GAMESTATE)) >= 60
    assert players(server) == 1


def test_rotation_and_round_time(net):
    order = ["HAIRPIN", "hairpin", "raceway"]
    server = serve(
        net, "--potato-round", "5", *(f"--potato-level={name}" for name in order)
    )
    net.advance(100)
    bob = Raw(net, server)
    levels = only(bob.ask(frame(CONNECT), wait=30), LEVEL)[-1:]
    for _ in range(3):
        assert only(bob.ask(frame(READY), wait=4.9), LEVEL) == []
        levels += only(bob.take(0.3), LEVEL)
    assert levels == [
        frame(LEVEL, n) for n in (b"hairpin", b"hairpin", b"raceway", b"hairpin")
    ]


def test_level_names_an_unusual_port(net):
    _, level, _ = Raw(net, serve(net, "--http-port=81")).ask(frame(CONNECT))
    assert level == frame(LEVEL, b"raceway", b"81")


def test_level_names_a_mirror_with_the_hash(net):
    server = serve(net, "--levels-url=https://cdn/x/")
    digest = hashlib.sha256(get(net, server, "/levels/raceway.zip").body).hexdigest()
    url = f"https://cdn/x/raceway.zip?sha256={digest}".encode()
    assert Raw(net, server).ask(frame(CONNECT))[1] == frame(LEVEL, b"raceway", url)


def test_a_running_match_keeps_its_version_of_the_level(net, tmp_path):
    (tmp_path / "raceway.zip").write_bytes(level_zip(1))
    server = serve(net, "--levels", str(tmp_path))
    Raw(net, server).play()
    (tmp_path / "raceway.zip").write_bytes(level_zip(2))
    net.advance(10)
    assert get(net, server, "/levels/raceway.zip").body == level_zip(1)
    server.admin("level", "raceway")
    assert get(net, server, "/levels/raceway.zip").body == level_zip(2)


def test_levels_that_the_world_cannot_play(net, tmp_path):
    (tmp_path / "map.zip").write_bytes(make_zip({"map.bsp": b""}))
    with pytest.raises(
        ConfigError, match=r"cannot play level 'map': it has no track\.toml"
    ):
        net.serve("--levels", str(tmp_path), "--potato-level", "map")
    server = net.serve("--levels", str(tmp_path))
    assert get(net, server, "/levels/map.zip").status == 200
    with pytest.raises(CommandError, match="cannot play"):
        server.admin("level", "map")


def test_a_worlds_game_must_be_text(net):
    with pytest.raises(ConfigError, match="must be a str"):
        serve(net, world="NamedInBytes")


def test_a_failing_world_is_one_traceback_and_a_quit(net, log):
    server = serve(net, world="FailsOnTick10")
    fill(server, 1)
    for _ in range(2):
        assert Raw(net, server).play().take(1)[-1] == frame(QUIT, b"the game failed")
    assert [str(error) for error in log.take_errors()] == ["tick 10"]
    assert [game["players"] for game in games(net, server)] == [0, 0]


def test_a_world_that_cannot_start_is_down(net, log):
    server = serve(net, world="CannotStart")
    assert Raw(net, server).ask(frame(CONNECT))[-1] == frame(QUIT, b"the game failed")
    assert len(log.take_errors()) == 1
    assert get(net, server, "/healthz").status == 503


def test_input_that_chokes_the_world_costs_nobody_their_game(net, server, log):
    bob = Raw(net, server).play()
    for _ in range(3):
        assert bob.ask(frame(CONTROLLER, b"choke"))[-1][0] == GAMESTATE
    assert len(log.take_errors()) == 1


def test_one_full_send_buffer_stops_nobody_else(net, server):
    unlucky, other = Raw(net, server).play(), Raw(net, server).play()
    other.take()

    def refuse(datagram):
        if datagram.destination == (unlucky.host, unlucky.port):
            raise BlockingIOError

    net.intercept = refuse
    assert len(only(other.take(1), GAMESTATE)) == 60


def test_kick_and_ban(net, server):
    alice, bob = Raw(net, server).play(b"alice"), Raw(net, server).play()
    assert f"player 1: alice at {alice.host}:" in server.admin("status")
    server.admin("kick", "1")
    server.admin("ban", bob.host)
    assert alice.take(1)[-1] == frame(QUIT, b"kicked by the operator")
    assert bob.take()[-1] == frame(QUIT, b"this address is banned")
    assert bob.ask(frame(CONNECT)) == []


def test_a_routine_ready_does_not_vouch_for_a_replaced_level(net, tmp_path):
    server = serve(net, "--levels", str(tmp_path))
    bob = Raw(net, server).play()
    (tmp_path / "raceway.zip").write_bytes(level_zip())
    net.advance(5)
    server.admin("level", "raceway")
    bob.take(0.1)
    assert bob.ask(frame(READY, b"bob", b"raceway")) == [frame(LEVEL, b"raceway")]
    assert bob.ask(frame(READY, b"bob", b"raceway"))[0][0] == GAMESTATE


def test_a_deleted_level_leaves_the_rotation(net, tmp_path):
    (tmp_path / "zoo.zip").write_bytes(level_zip())
    server = serve(net, "--levels", str(tmp_path))
    bob = Raw(net, server).play()
    for _ in range(2):
        bob.ask(frame(CONTROLLER, b"finish"))
        bob.ask(frame(READY))
    bob.ask(frame(QUIT))
    assert server.registry.get(1).status == b"zoo"
    (tmp_path / "zoo.zip").unlink()
    net.advance(5)
    assert bob.ask(frame(CONNECT))[1] == frame(LEVEL, b"raceway")


def test_a_replaced_level_is_served_once_its_match_is_over(net, tmp_path):
    (tmp_path / "a.zip").write_bytes(old := level_zip(1))
    server = serve(net, f"--levels={tmp_path}", "--potato-level=a")
    player = Raw(net, server).play()
    (tmp_path / "a.zip").write_bytes(new := level_zip(2))
    server.admin("reload")
    assert get(net, server, "/levels/a.zip").body == old
    player.ask(frame(QUIT))
    assert get(net, server, "/levels/a.zip").body == new


def test_a_state_that_does_not_fit_ends_a_plain_clients_game(net, server):
    heard = Raw(net, server).play().ask(frame(CONTROLLER, b"grow"), wait=0.5)
    assert heard[-1] == frame(QUIT, b"this game's state is too large for your client")
