import pytest
from twisted.internet.task import deferLater

from gamelobby import potato
from gamelobby.errors import Disconnected, LevelError, Unreachable
from gamelobby.levels import LevelCache
from tests.potato.links import RELIABLE, join
from tests.potato.raw import ACCEPT, LEVEL, READY, frame, serve
from tests.support import Socket, level_zip


def test_join_play_and_quit(net):
    server = serve(net)
    alice, bob = net.join(server, "Sam"), net.join(server, "Sam")
    net.run(bob.until_playing())
    bob.control(b"left")
    net.advance(1)
    assert (bob.id, bob.nick, bob.level.name) == (2, "Sam-2", "raceway")
    assert b" left" in bob.state
    assert (alice.roster, bob.roster) == ({2: "Sam-2"}, {1: "Sam"})
    net.run(bob.quit())
    assert net.run(bob.until_over()) is None
    net.advance(0.1)
    assert alice.roster == {}


def test_lost_accept_and_level_then_a_change_in_mid_download(net, tmp_path):
    (tmp_path / "raceway.zip").write_bytes(level_zip(500_000))
    server, to_lose = serve(net, "--levels", str(tmp_path)), [ACCEPT, LEVEL]
    net.bandwidth = 50_000
    net.intercept = lambda d: d.data[0] in to_lose and not to_lose.remove(d.data[0])
    bob = join(net, server, "bob", "plain")
    net.advance(3)
    server.admin("level", "hairpin")
    net.run(bob.until_playing(), timeout=2)
    net.advance(20)
    assert (bob.id, bob.level.name, to_lose) == (1, "hairpin", [])


@pytest.mark.parametrize("link", RELIABLE)
def test_a_new_version_of_the_level_being_downloaded(net, tmp_path, link):
    (tmp_path / "raceway.zip").write_bytes(level_zip(500_000))
    server = serve(net, "--levels", str(tmp_path))
    net.bandwidth = 50_000
    bob = join(net, server, "bob", link)
    (tmp_path / "raceway.zip").write_bytes(level_zip(7))
    net.advance(6)
    server.admin("level", "raceway")
    net.run(bob.until_playing())
    assert bob.level.path.read_bytes() == level_zip(7)


def test_a_slow_downloader_keeps_the_seat(net, tmp_path):
    (tmp_path / "raceway.zip").write_bytes(level_zip(2_000_000))
    server = serve(net, "--levels", str(tmp_path), "--potato-rate", "10")
    alice = net.join(server, "alice", rate=10)
    net.run(alice.until_playing())
    net.bandwidth, began = 10_000, net.now
    bob = net.join(server, "bob", rate=10)
    net.run(bob.until_playing(), timeout=210)
    assert net.now - began > 200 and alice.playing and bob.id == 2


def test_ready_waits_for_an_async_on_level(net):
    bob = net.join(serve(net), "bob", on_level=lambda level: deferLater(net.host(), 30))
    net.advance(29)
    assert not bob.playing
    net.run(bob.until_playing(), timeout=2)


@pytest.mark.parametrize(
    "option", ["--http-port=81", "--levels-url=http://198.18.0.1/levels"]
)
def test_levels_elsewhere(net, option):
    bob = net.join(
        serve(net, option, "--http-port=" + ("81" if "port" in option else "80")), "b"
    )
    net.run(bob.until_playing())
    assert bob.level.members == ["track.toml"]


def test_the_reason_for_the_end_is_told(net):
    server = serve(net, "--potato-max-players", "2")
    kicked, abandoned = net.join(server, "a"), net.join(server, "b")
    net.advance(1)
    with pytest.raises(Disconnected, match="the server is full"):
        net.join(server, "c")
    server.admin("kick", "1")
    with pytest.raises(Disconnected, match="kicked"):
        net.run(kicked.until_over())
    net.loss = 1
    with pytest.raises(Unreachable, match="went silent"):
        net.run(abandoned.until_over(), timeout=17)
    with pytest.raises(Unreachable, match="no answer"):
        net.join(server, "d")


def test_a_server_that_has_forgotten_us_counts_as_silent(net):
    server = serve(net)
    bob = join(net, server, "bob", "plain")
    net.run(bob.until_playing())
    net.loss = 1
    server.admin("kick", "1")
    net.loss = 0
    with pytest.raises(Unreachable):
        net.run(bob.until_over(), timeout=17)


@pytest.mark.parametrize(
    "arguments",
    [(b"../x",), (b"..\\x",), (b"",), (b"x", b"file:///etc/x.zip"), (b"x", b"99999")],
)
def test_a_hostile_level_is_refused(net, tmp_path, arguments):
    class Hostile(Socket):
        def datagramReceived(self, datagram, addr):
            self.inbox.append(datagram[0])
            self.transport.write(frame(ACCEPT, b"bob", b"1"), addr)
            self.transport.write(frame(LEVEL, *arguments), addr)

    server, host = Hostile(net, serve(net), "potato"), net.host()
    cache = LevelCache(host, tmp_path / "cache")
    with pytest.raises((LevelError, Unreachable)):
        bob = net.run(
            potato.join(host, server.host, server.port, nick="b", cache=cache)
        )
        net.run(bob.until_over())
    assert READY not in server.inbox and not list(tmp_path.rglob("*.zip"))


def test_players_wait_their_turn_at_a_crowded_web_server(net):
    server, net.bandwidth = serve(net, "--http-max-connections=2"), 500
    players = [net.join(server, "p") for _ in range(4)]
    net.until(lambda: all(player.playing for player in players))


@pytest.mark.parametrize("whose", ["the server's", "the player's"])
def test_a_stale_mirror_gives_way_to_the_servers_own_copy(net, tmp_path, whose):
    (tmp_path / "raceway.zip").write_bytes(level_zip())
    url = f"http://{net.serve(f'--levels={tmp_path}').address}:28080/levels"
    server = serve(net, *[f"--levels-url={url}"] * (whose == "the server's"))
    bob = net.join(server, "bob", levels_url=url if whose == "the player's" else None)
    net.run(bob.until_playing())
    assert b"Raceway" in bob.level.read("track.toml")


def test_a_public_server_cannot_aim_a_player_at_a_private_address(net):
    device = net.serve(address="10.0.0.5")
    server = serve(net, f"--levels-url=http://{device.address}:28080/levels")
    with pytest.raises(Unreachable, match="more private than the server"):
        net.run(net.join(server, "bob").until_playing())
    own_choice = f"http://{device.address}:28080/levels"
    net.run(net.join(server, "bob", levels_url=own_choice).until_playing())


def test_an_outage_for_a_player_that_was_made_by_hand(net, tmp_path):
    server, host = serve(net), net.host()
    cache = LevelCache(host, tmp_path)
    bob = net.run(potato.join(host, server.address, nick="bob", cache=cache))
    net.run(bob.until_playing())
    net.outage(bob, 60)
    with pytest.raises(Unreachable):
        net.run(bob.until_over())
