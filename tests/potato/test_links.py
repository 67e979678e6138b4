"""What a room does, over every kind of link."""

import random

import pytest

from gamelobby import potato
from gamelobby.errors import Disconnected, Unreachable
from tests.potato.arena import Arena, Doorman, Handler, play
from tests.potato.links import LINKS, RELIABLE, join
from tests.support import metric, reasons

every_link = pytest.mark.parametrize("link", LINKS)
reliable_links = pytest.mark.parametrize("link", RELIABLE)


def serve(net, *options, world=None):
    return net.serve("--potato-rate=20", *options, world=world or Arena())


@pytest.fixture
def server(net):
    return serve(net, "--potato-rooms=3", "--potato-max-players=3")


def ending(net, player):
    with pytest.raises((Disconnected, Unreachable)) as raised:
        net.run(player.until_over(), timeout=120)
    return str(raised.value)


@every_link
def test_a_rooms_life(net, link):
    server = serve(net, world=Arena(Doorman))
    options = {"password": "sesame", "team": "é=1"}
    ada, bob = (
        play(net, server, nick, link, options=options) for nick in ("ada", "bob")
    )
    (room,) = server.rooms
    guest, first = room.guests[ada.id], room.match
    assert (guest.nick, guest.options, guest.plain) == ("ada", options, link == "plain")
    assert (guest.loading, guest.playing, guest.away) == (False, True, False)
    first.finished = True
    net.until(lambda: guest.loading)
    net.until(lambda: bob.playing and bob.level.name == "hairpin")
    net.run(bob.quit())
    net.advance(0.2)
    assert (room.level, list(room.match.players)) == ("hairpin", [ada.id])
    assert ada.inbox == ([] if link == "plain" else [b"result"])
    net.run(ada.quit())
    net.advance(0.2)
    assert server.rooms == []
    assert room.handler.calls == [
        *["admit ada", "start raceway", "enter ada", "admit bob", "enter bob"],
        *["end raceway", "start hairpin", "exit bob", "exit ada", "end hairpin"],
        "close",
    ]


def test_all_three_share_a_room(net, server):
    players = [play(net, server, "sam", link) for link in LINKS]
    for player in players:
        player.control(b"%d" % player.id)
    net.advance(3)
    (room,) = server.rooms
    for player in players:
        assert player.roster == {p.id: p.nick for p in players if p is not player}
        assert room.match.players[player.id][-1] == (
            (b"%d" % player.id).ljust(253, b"\0"),
            1,
        )
        assert room.guests[player.id].rtt == pytest.approx(0.02, abs=0.002)
    status = server.admin("status")
    for link in LINKS:
        assert f", {link}, 20 ms, states of 19 bytes" in status
        assert metric(net, server, f'gamelobby_potato_links{{link="{link}"}}') == 1


@every_link
def test_a_friend_joins_a_private_room_by_its_code(net, server, link):
    ada = play(net, server, link=link, room=potato.NEW_PRIVATE_ROOM)
    play(net, server, "eve", link)
    bob = play(net, server, "bob", link, room=ada.room.lower())
    net.advance(0.2)
    assert ada.roster == {bob.id: "bob"}
    with pytest.raises(Disconnected, match="no room with that code"):
        join(net, server, "joe", link, room="AAAAAA")


@every_link
def test_refusals_by_the_world_are_limited_for_each_address(net, link):
    server, guesser = serve(net, world=Arena(Doorman)), "100.1.1.1"

    def attempt(password):
        with pytest.raises(Disconnected) as raised:
            join(net, server, "eve", link, guesser, options={"password": password})
        return str(raised.value)

    assert {attempt("trout") for _ in range(10)} == {"wrong password"}
    assert attempt("sesame").startswith("too many wrong codes or refusals")
    assert "too-many-guesses" in reasons(net, server, guesser)
    play(net, server, link=link, options={"password": "sesame"})
    net.advance(6)
    play(net, server, "eve", link, address=guesser, options={"password": "sesame"})


@every_link
@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["kick", "ada", "--reason", "spam"], "kicked by the operator: spam"),
        (["ban", "100.1.1.1"], "this address is banned"),
        (["hide", "ad*"], "that nick is not allowed here"),
        (["drain", "1"], "the server is shutting down"),
    ],
    ids=["kick", "ban", "hide", "drain"],
)
def test_the_operator_sends_a_player_away(net, server, link, command, reason):
    ada = play(net, server, link=link, address="100.1.1.1")
    server.admin(*command)
    assert (ending(net, ada), server.rooms) == (reason, [])


@every_link
def test_a_silent_player_times_out(net, server, link):
    ada, bob = play(net, server, link=link), play(net, server, "bob", link)
    net.outage(ada, 20)
    net.advance(12)
    assert list(bob.roster) == [ada.id]
    net.advance(9)
    assert bob.roster == {} and "went silent" in ending(net, ada)


@reliable_links
def test_a_server_that_stops_says_so(net, server, link):
    ada = play(net, server, link=link)
    server.stop()
    assert (ending(net, ada), ada.inbox) == ("the server is shutting down", [b"result"])


@reliable_links
def test_messages_come_once_and_in_order_across_levels_and_an_outage(net, server, link):
    ada = play(net, server, link=link, resume=60)
    net.loss, net.duplication, net.reordering = 0.2, 0.1, 0.2
    sent = [b"", b"\0", b"{", bytes(16384), *(b"%d" % n for n in range(60))]
    for n, message in enumerate(sent):
        ada.send(message)
        net.advance(0.05)
        if n == 20:
            net.outage(ada, 20)
        if n in (10, 40):
            server.admin("level", "hairpin")
    net.advance(30)
    assert [each for each in ada.inbox if each != b"result"] == sent
    assert ada.playing and ada.inbox.count(b"result") == 2


def test_what_cannot_be_a_message(net, server):
    ada = play(net, server)
    for send in (ada.send, server.rooms[0].broadcast):
        with pytest.raises(ValueError, match="16385 bytes"):
            send(bytes(16385))
        with pytest.raises(TypeError, match="must be bytes, not str"):
            send("text")
    with pytest.raises(TypeError, match="must be bytes, not str"):
        ada.control("text")


@reliable_links
def test_views_of_every_size_arrive_whole(net, server, link):
    ada, noise = play(net, server, link=link), random.Random(1).randbytes(4096)
    for view in (b"", b"end\0\0", noise[:1149], noise[:1150], noise, noise[:64] * 1024):
        server.rooms[0].match.state = view
        net.advance(0.2)
        assert ada.state == view


@reliable_links
def test_options_may_have_4_kib(net, server, link):
    options = {"token": "x" * 4084}
    ada = play(net, server, link=link, options=options)
    assert server.rooms[0].guests[ada.id].options == options


@reliable_links
def test_a_player_who_asked_to_resume_is_away_rather_than_gone(net, server, link):
    ada, bob = play(net, server, link=link, resume=60), play(net, server, "bob", link)
    room = server.rooms[0]
    net.outage(ada, 40), net.outage(bob, 40)
    net.advance(13)
    assert not ada.away and not room.guests[ada.id].away
    net.advance(4)
    assert ada.away and not ada.playing and room.guests[ada.id].away
    assert list(room.match.players) == [ada.id] and "went silent" in ending(net, bob)
    room.send(ada.id, b"meanwhile")
    net.run(ada.until_playing())
    net.advance(1)
    assert (ada.away, ada.inbox, ada.roster) == (False, [b"meanwhile"], {})
    assert sorted(room.handler.calls[3:]) == ["away ada", "back ada", "exit bob"]


@reliable_links
def test_a_player_kicked_on_entering_hears_why(net, link):
    class Rude(Handler):
        def enter(self, player):
            self.room.send(player, b"hello")
            self.room.kick(player, "goodbye")

    server, inbox, net.loss = serve(net, world=Arena(Rude)), [], 0.3
    ada = join(net, server, "ada", link, on_message=inbox.append)
    assert (ending(net, ada), inbox) == ("goodbye", [b"hello"])


@pytest.mark.parametrize("old_link", RELIABLE)
@reliable_links
def test_a_ticket_takes_a_seat_over_in_a_full_locked_room(net, link, old_link):
    server = serve(net, "--potato-max-players=2")
    old, bob = play(net, server, link=old_link, resume=60), play(net, server, "bob")
    (room,) = server.rooms
    room.locked = True
    new = play(net, server, "other", link, ticket=old.ticket)
    new.control(b"new")
    net.advance(1)
    assert (new.id, new.nick, new.ticket) == (old.id, "ada", old.ticket)
    assert (new.roster, new.level.name) == ({bob.id: "bob"}, "raceway")
    assert room.match.players[old.id][-1][0].startswith(b"new")
    assert room.handler.calls[3:] == ["back ada"] and bob.roster == {old.id: "ada"}
    assert "taken over" in ending(net, old)


@reliable_links
@pytest.mark.parametrize("how", ["kick", "quit", "forged"])
def test_a_ticket_that_has_run_out_is_an_ordinary_join(net, server, link, how):
    old, _ = play(net, server, link=link), play(net, server, "bob")
    ticket = old.ticket[:-1] + "é" if how == "forged" else old.ticket
    if how == "kick":
        server.rooms[0].kick(old.id)
    elif how == "quit":
        net.run(old.quit())
    assert play(net, server, link=link, ticket=ticket).id == 3


@reliable_links
def test_an_invitation_to_another_room_outranks_a_ticket(net, server, link):
    old, bob = play(net, server, link=link), play(net, server, room="*")
    assert (
        play(net, server, link=link, ticket=old.ticket, room=bob.room).room == bob.room
    )
    assert "another room" in ending(net, old) and len(server.rooms) == 1


def test_a_new_private_room_outranks_a_ticket_for_a_public_one(net, server):
    public = play(net, server)
    private = play(net, server, ticket=public.ticket, room="*")
    assert private.room != public.room
    assert play(net, server, ticket=private.ticket, room="*").id == private.id
