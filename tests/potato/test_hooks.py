"""What a world may add: plain data, defaults, identities, matchmaking and timers."""

import itertools
import pydoc
import re

import pytest
from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.task import deferLater

from gamelobby import potato
from gamelobby.errors import ConfigError, Disconnected, GamelobbyError, Refused
from gamelobby.potato import _records as records
from tests.potato.arena import ArenaSettings, health, play
from tests.potato.links import RELIABLE, RawSession, WebSocket, join
from tests.potato.raw import CONNECT, Raw, frame
from tests.support import get

reliable_links = pytest.mark.parametrize("link", RELIABLE)


class Match:
    finished = False

    def __init__(self):
        self.x, self.inputs, self.extra = 0, {}, {}

    def join(self, player, nick):
        pass

    def leave(self, player):
        pass

    def control(self, player, data):
        self.inputs[player] = data

    def step(self, seconds):
        self.x += 10 * seconds

    def view(self, player):
        return {"x": self.x, **self.extra}


class Handler(potato.RoomHandler):
    def message(self, player, data):
        self.room.send(player, {"echo": data})

    def start(self, loaded):
        assert loaded is None
        return Match()


class World:
    name, encoding, defaults = "data", "json", {"rooms": 4, "rate": 20}
    handler = Handler

    def open(self, room):
        return self.handler(room)


def serve(net, *options, handler=None, **members):
    if handler:
        members["handler"] = type("Custom", (Handler,), handler)
    return net.serve(*options, world=type("Custom", (World,), members))


@reliable_links
def test_views_inputs_and_messages_are_plain_data(net, link, log):
    server = serve(net)
    ada = play(net, server, link=link)
    ada.control({"move": [1, -0.5]})
    ada.send(["é", None, True])
    net.advance(1)
    assert server.rooms[0].match.inputs == {ada.id: {"move": [1, -0.5]}}
    assert ada.inbox == [{"echo": ["é", None, True]}] and ada.state["x"] > 9
    assert (ada.level, server.rooms[0].levels) == (None, [])
    assert get(net, server, "/api/levels").json()["levels"] == []
    assert health(net, server)["status"] == "ok" and not log.containing("cannot play")
    with pytest.raises(TypeError, match="a message must be plain data"):
        ada.send(object())


def test_a_plain_client_is_refused_with_the_reason(net):
    with pytest.raises(Disconnected, match="needs a client with sessions"):
        join(net, serve(net), "bob", "plain")


BAD_DATA = [b"", b"{", b"NaN", b"1e999", b'"\xff"', b'"\\ud800"', b"[" * 33 + b"]" * 33]


@pytest.mark.parametrize("data", [*BAD_DATA, b"[" * 8000 + b"]" * 8000], ids=range(8))
def test_bad_data_never_reaches_the_world_and_costs_only_its_sender(net, data):
    server = serve(net)
    ada, udp = play(net, server), RawSession(net, server).play()
    udp.ask(udp.input(1, 1, data[:1100]))
    for kind in (b"\3", b"\4"):
        quit = WebSocket(net, server).play().ask(kind + data)[-1]
        assert "broke the protocol" in quit["reason"]
    assert server.rooms[0].match.inputs == {} and ada.playing
    assert list(server.rooms[0].guests) == [ada.id, udp.id]


def test_data_may_be_wide_and_32_deep(net):
    ada, deep = play(net, serve(net)), []
    for _ in range(30):
        deep = [deep]
    ada.send([deep] * 9)
    net.advance(0.3)
    assert ada.inbox == [{"echo": [deep] * 9}]


def test_a_large_view_is_deflated_once_for_all_and_fits_a_datagram(net, monkeypatch):
    server = serve(net)
    players = [play(net, server) for _ in range(4)]
    things = [{"id": n, "x": n * 7.5, "kind": "bullet"} for n in range(100)]
    server.rooms[0].match.extra = {"things": things}
    calls, sent, compress = [], [], records._deflate
    monkeypatch.setattr(records, "_deflate", lambda *a: calls.append(1) or compress(*a))
    net.intercept = lambda d: d.source[0] == server.address and sent.append(d)
    net.advance(1)
    assert (len(calls), len(sent)) == (20, 80)
    assert all(each.state["things"] == things for each in players)


def test_smooth_moves_evenly_and_never_backwards_on_a_bad_link(net):
    ada = play(net, serve(net, "--potato-send-rate=10"))
    net.advance(2)

    def frames(count):
        return [net.advance(0.01) or ada.smooth("x")["x"] for _ in range(count)]

    calm = frames(100)
    assert [b - a for a, b in itertools.pairwise(calm)] == pytest.approx([0.1] * 99)
    assert 1 <= ada.state["x"] - calm[-1] <= 2
    net.loss, net.reordering = 0.3, 0.3
    rough = frames(1000)
    assert rough == sorted(rough) and len(set(rough)) > 800


def test_smooth_pairs_items_by_id_and_blends_only_what_is_named(net):
    server = serve(net, "--potato-rate=2")
    ada = play(net, server)
    for things in (
        [{"id": 1, "at": [0, 0], "hp": 0}, {"id": 2, "at": [10, 20], "hp": 0}],
        [{"id": 2, "at": [20, 40], "hp": 9}, {"id": 3, "at": [0, 0], "hp": 0}],
    ):
        server.rooms[0].match.extra = {"things": things}
        net.until(lambda: ada.state.get("things") == things)  # noqa: B023
    net.advance(0.75)
    assert ada.smooth("at")["things"] == [
        {"id": 1, "at": [0, 0], "hp": 0},
        {"id": 2, "at": pytest.approx([15, 30]), "hp": 0},
    ]


def test_bytes_cannot_be_smoothed(net):
    with pytest.raises(GamelobbyError, match="only a JSON game"):
        play(net, net.serve()).smooth("x")


def test_the_operators_settings_win_over_the_worlds_defaults(net):
    defaults = {"max_players": 4, "rooms": 3}
    for options, seats in [
        ((), 12),
        (("--potato-max-players=16", "--potato-rooms=1"), 16),
    ]:
        server = serve(net, *options, defaults=defaults)
        server.admin("reload")
        assert server.registry.get(1).max_players == seats


@pytest.mark.parametrize(
    ("members", "error"),
    [
        ({"encoding": "xml"}, 'encoding must be "bytes" or "json"'),
        ({"defaults": {"port": 1}}, "defaults may have only max_players, rooms"),
        ({"defaults": {"rooms": 0.5}}, "rooms must be a positive whole number"),
        ({"web": "nowhere"}, "nowhere, which is not a folder"),
        ({"open": None}, "start"),
    ],
)
def test_a_worlds_mistake_is_one_line(net, members, error):
    with pytest.raises(ConfigError, match=error):
        serve(net, __module__=__name__, **members)


def test_players_are_matched_by_their_options(net):
    def fits(self, guest):
        self.room.label = f"{self.room.options['mode']}\n"
        return guest.options["mode"] == self.room.options["mode"]

    server = serve(net, "--potato-rooms=2", handler={"fits": fits})
    first, second, third = (
        play(net, server, options={"mode": mode}) for mode in ("duel", "ctf", "ctf")
    )
    assert first.room != second.room == third.room
    with pytest.raises(Disconnected, match="of another kind"):
        play(net, server, options={"mode": "race"})
    server.admin("hide", "duel")
    assert [x["label"] for x in get(net, server, "/api/rooms").json()["rooms"]] == [
        "",
        "ctf",
    ]


def test_open_may_refuse(net):
    def open(self, room):
        room.call_later(1, pytest.fail)
        raise Refused("no such mode")

    server = serve(net, open=open)
    with pytest.raises(Disconnected, match="no such mode"):
        play(net, server)
    net.advance(2)
    assert (server.rooms, health(net, server)["status"]) == ([], "ok")


def test_a_rooms_timers_end_with_it(net, log):
    server, fired = serve(net), []
    ada = play(net, server)
    (room,) = server.rooms
    room.call_later(1, fired.append, "due")
    room.call_later(1, fired.append, "cancelled").cancel()
    room.call_later(3, fired.append, "too late")
    room.call_later(2, lambda: 1 / 0)
    net.advance(4)
    assert (fired, str(ada.error)) == (["due"], "the game failed")
    assert len(log.take_errors()) == 1


def test_what_an_author_sets_works_or_raises(net):
    def admit(self, guest):
        guest.team = "red"
        for thing, name in [(guest, "nick"), (guest, "id"), (self.room, "private")]:
            with pytest.raises(AttributeError):
                setattr(thing, name, True)

    server = serve(net, handler={"admit": admit})
    assert server.rooms == [] and play(net, server).id == 1
    assert server.rooms[0].guests[1].team == "red"


def test_a_handler_hears_of_a_drain_and_can_end_its_round(net):
    def draining(self):
        self.room.match.finished = True

    server = serve(net, handler={"draining": draining})
    play(net, server)
    began = net.now
    server.admin("drain")
    assert net.now - began < 1


class Accounts:
    """The members that give a world slow accounts."""

    def prepare(self, reactor):
        self.reactor = reactor

    async def identify(self, guest):
        token = guest.options["token"]
        if token == "hang":
            while True:
                await Deferred().addErrback(lambda _: None)
        await deferLater(self.reactor, 1)
        if token == "wrong":
            raise Refused("wrong token")
        return (
            True if token == "odd" else potato.Identity(token, token.title(), [token])
        )


@pytest.fixture
def accounts(net):
    members = {"prepare": Accounts.prepare, "identify": Accounts.identify}
    return serve(net, "--potato-max-players=1", "--potato-rooms=2", **members)


@reliable_links
def test_the_same_key_takes_over_its_seat(net, accounts, link):
    old = play(net, accounts, "liar", link, options={"token": "ada"})
    play(net, accounts, link=link, options={"token": "bob"})
    guest = accounts.rooms[0].guests[old.id]
    assert (old.nick, guest.identity) == ("Ada", potato.Identity("ada", "Ada", ["ada"]))
    new = play(net, accounts, link=link, options={"token": "ada"})
    assert (new.id, new.room) == (old.id, old.room) and guest.playing
    assert "taken over" in str(old.error)


@pytest.mark.parametrize(
    ("options", "reason", "errors"),
    [
        ({"token": "wrong"}, "wrong token", 0),
        ({"token": "hang"}, "took too long", 0),
        ({"token": "odd"}, "the game failed", 1),
        ({}, "the game failed", 1),
    ],
)
def test_an_identify_that_fails_costs_only_that_guest(
    net, log, accounts, options, reason, errors
):
    ada = play(net, accounts, options={"token": "ada"})
    with pytest.raises(Disconnected, match=reason):
        play(net, accounts, options=options)
    assert ada.playing and health(net, accounts)["status"] == "ok"
    assert len(log.take_errors()) == errors


def test_identities_in_progress_are_bounded_for_each_address(net, accounts):
    host, request = net.host(), {"type": "connect", "options": {"token": "hang"}}
    for _ in range(8):
        socket = WebSocket(net, accounts, host)
        assert socket.ask(request) == []
        socket.transport.abortConnection()
    assert (
        "too many attempts" in WebSocket(net, accounts, host).ask(request)[0]["reason"]
    )
    play(net, accounts, options={"token": "ada"})
    net.advance(10)
    play(
        net, accounts, link="websocket", address=host.address, options={"token": "bob"}
    )


def test_two_programs_with_one_key_at_once_get_one_seat(net, accounts):
    options = {"nick": "x", "options": {"token": "ada"}}
    joins = [potato.join(net.host(), accounts.address, **options) for _ in range(2)]
    first, second = net.run(gatherResults(map(Deferred.fromCoroutine, joins)))
    net.advance(1)
    assert first.id == second.id and {first.playing, second.playing} == {True, False}
    net.run(first.quit()), net.run(second.quit())


def test_a_forged_connect_is_not_identified(net):
    server = serve(net, encoding="bytes", identify=lambda self, guest: pytest.fail())
    heard = Raw(net, server, answers=False).ask(frame(CONNECT, b"x"), wait=5)
    assert {each[0] for each in heard} == {1}


def test_pydoc_shows_every_member_that_an_author_uses():
    # Newer Pythons break a long signature after its bracket.
    text = re.sub(r"\([\s|]+", "(", pydoc.plain(pydoc.render_doc(potato)))
    words = [
        "view(player)",
        "identify(guest)",
        "prepare(reactor)",
        "encoding",
        "fits(self",
        "draining(self",
        "call_later(self",
        "label",
        "locked",
        "identity",
        "ticket",
        "smooth(self",
        "resources(self",
    ]
    assert [word for word in words if word not in text] == []


def test_health_recovers_from_one_strangers_option(net, log):
    def open(self, room):
        if "size" not in room.options:
            raise Refused("give a size")
        return Handler(room) if int(room.options["size"]) else None

    server = serve(net, open=open)
    with pytest.raises(Disconnected, match="the game failed"):
        play(net, server, options={"size": "x"})
    net.advance(2)
    assert (health(net, server)["status"], len(log.take_errors())) == ("ok", 1)


def test_a_world_is_given_its_settings_before_it_prepares(net):
    calls = []
    server = serve(
        net,
        "--world-goals=7",
        settings=ArenaSettings,
        configure=lambda self, settings: calls.append(settings.goals),
        prepare=lambda self, reactor: calls.append("prepare"),
    )
    server.admin("reload")
    assert calls == [7, "prepare", 7]
