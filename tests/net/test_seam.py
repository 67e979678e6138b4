"""What a protocol from another package can do, through public names alone."""

import runpy
import socket
from pathlib import Path

import pytest
from twisted.application.internet import UDPServer
from twisted.internet.interfaces import IUDPTransport
from twisted.internet.task import deferLater
from twisted.web.resource import Resource
from zope.interface import implementer
from zope.interface.verify import verifyObject

from gamelobby.config import PartSettings
from gamelobby.errors import ConfigError
from gamelobby.interfaces import (
    ILevelLibrary,
    ILobby,
    IProtocolPlugin,
    IRegistry,
    ISavedRecords,
)
from gamelobby.lobby import Lobby
from gamelobby.net import DatagramServer
from tests.support import Socket, fill, findings, get, listing, metric

EXAMPLE = Path(__file__).parents[2] / "docs/examples/beacon/beacon.py"


class Echo(DatagramServer):
    """It shouts, by way of ``datagramReceived``, and says goodbye when stopped."""

    name = "echo"

    def __init__(self, lobby):
        super().__init__(lobby)
        self.peers = set()

    def datagramReceived(self, datagram, addr):
        super().datagramReceived(datagram.upper(), addr)

    def decode(self, datagram):
        return datagram

    def handle(self, message, peer):
        self.peers.add(peer)
        self.transport.write(message, peer.address)

    def stopProtocol(self):
        for peer in self.peers:
            self.send(peer, b"bye")


class Hello(Resource):
    def render_GET(self, request):
        return b"hello"


@implementer(IProtocolPlugin)
class EchoPlugin:
    name, title, settings = "echo", "Echo", PartSettings

    def makeService(self, settings, lobby):
        self.lobby, self.server = lobby, Echo(lobby)
        listener = lobby.listen(self.server, 7)
        lobby.listen(Echo(lobby), 8).setServiceParent(listener)
        lobby.add_route("echo", Hello())
        lobby.add_api("echo", lambda: {"peers": len(self.server.peers)})
        return listener


@pytest.fixture
def plugin():
    return EchoPlugin()


@pytest.mark.parametrize("how", ["listen", "listenUDP"])
async def test_real_sockets_give_a_server_a_transport_to_the_last(tmp_path, how):
    from twisted.internet import reactor

    lobby = Lobby(reactor, tmp_path / "state", interfaces=["127.0.0.1"])
    server = Echo(lobby)
    if how == "listen":
        lobby.listen(server, 0).setServiceParent(lobby)
    else:
        UDPServer(0, server, "127.0.0.1").setServiceParent(lobby)
    lobby.startService()
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(5)
        assert IUDPTransport.providedBy(server.transport)
        client.sendto(b"hi", ("127.0.0.1", server.transport.getHost().port))
        while not server.peers:
            await deferLater(reactor, 0.01)
        await lobby.stopService()
        assert [client.recv(9), client.recv(9)] == [b"HI", b"bye"]


def test_the_kit_does_the_same(net, plugin):
    server = net.serve(plugins=[plugin])
    client = Socket(net, server, "echo")
    client.ask(b"hi", wait=0.015)
    server.stop()
    assert client.take(1) == [b"HI", b"bye"]


def test_what_a_protocol_is_given_keeps_to_its_interfaces(net, plugin):
    net.serve(plugins=[plugin])
    lobby = plugin.lobby
    assert verifyObject(ILobby, lobby) and verifyObject(IRegistry, lobby.registry)
    assert verifyObject(ILevelLibrary, lobby.levels)
    assert verifyObject(ISavedRecords, lobby.saved_records("echo"))


def test_a_second_port_a_route_and_json(net, plugin):
    server = net.serve(plugins=[plugin])
    client = Socket(net, server, "echo")
    assert server.ports["echo"] == 7 and client.ask(b"a") == [b"A"]
    client.to = (server.address, 8)
    assert client.ask(b"b") == [b"B"]
    handled = (
        'gamelobby_datagrams_total{direction="in",outcome="handled",protocol="echo"}'
    )
    assert metric(net, server, handled) == 2
    assert get(net, server, "/echo").body == b"hello"
    assert get(net, server, "/api/echo").json() == {"peers": 1}


def test_a_port_can_come_and_go(net, plugin):
    server = net.serve(plugins=[plugin])
    client = Socket(net, server, "echo")
    opened = plugin.lobby.open_port(Echo(plugin.lobby), 0)
    with pytest.raises(ConfigError, match="already in use"):
        plugin.lobby.open_port(Echo(plugin.lobby), opened.port)
    client.to = (server.address, opened.port)
    assert client.ask(b"a") == [b"A"]
    opened.stopService()
    assert client.ask(b"b") == [b"bye"]


def test_a_kept_peer_is_a_key_and_follows_reloads_and_bans(net, plugin, tmp_path):
    (file := tmp_path / "g.toml").write_text("")
    server = net.serve(f"--config={file}", plugins=[plugin])
    client = Socket(net, server, "echo", "100.1.1.1")
    client.ask(b"a")
    (peer,) = plugin.server.peers
    assert not peer.trusted and plugin.server.peer_at(*peer.socket) == peer
    file.write_text('trust = "100.1.1.1"')
    server.admin("reload")
    client.ask(b"a")
    assert len(plugin.server.peers) == 1 and peer.trusted
    assert plugin.server.send_list(peer, [b"x"]) == 1 and client.take(1) == [b"x"]
    server.admin("ban", "100.1.1.1")
    assert peer.banned and plugin.server.send_list(peer, [b"x"]) == 0
    assert client.take(1) == []


@pytest.mark.parametrize("named", [False, True])
def test_a_visitor_is_trusted_only_by_name_and_follows_bans(net, plugin, named):
    server = net.serve(
        *["--trust=127.0.0.0/8", "--trust=::1"] * named, plugins=[plugin]
    )
    local, hidden = (plugin.server.peer_for_visitor(h, 1) for h in ("127.0.0.7", None))
    assert (local.trusted, hidden.trusted) == (named, False)
    assert plugin.server.peer_at("127.0.0.7", 1).trusted
    assert local != plugin.server.peer_at("127.0.0.7", 1)
    assert hidden != plugin.server.peer_for_visitor(None, 1)
    assert (hidden.origin, hidden.view.show("10.0.0.1")) == ("unidentified", None)
    server.admin("ban", "127.0.0.7")
    assert (local.banned, hidden.banned) == (True, False)


def test_a_protocol_finds_its_own_hidden_listings(net):
    registry = net.serve().registry
    hidden = listing(protocol="echo", hidden=True)
    id = registry.publish(hidden, 60)
    assert registry.get(id) is None and registry.get(id, hidden=True) == hidden
    assert registry.own_ids("echo") == registry.ids_at(hidden.host) == [id]


@pytest.fixture
def beacon(net, tmp_path):
    plugin = runpy.run_path(str(EXAMPLE))["BeaconPlugin"]()
    options = (f"--state-dir={tmp_path}",)
    return lambda: net.serve(*options, plugins=[plugin], address="198.18.9.9")


def test_the_examples_watchers_outlive_a_restart_but_not_a_ban_or_their_time(
    net, beacon
):
    server = beacon()
    stays, banned = Socket(net, server, "beacon"), Socket(net, server, "beacon")
    for watcher in (stays, banned):
        assert watcher.ask(b"WHO chess") == []
    server.admin("ban", banned.host)
    server.admin("unban", banned.host)
    server.stop()
    server = beacon()
    fill(server, 1, b"Chess")
    assert (stays.take(60), banned.take()) == ([b"100.1.0.0 5000"], [])
    fill(server, 1, b"Chess", first=1)
    assert stays.take(1) == []


def test_the_examples_refusal_is_explained(net, beacon):
    server = beacon()
    host = Socket(net, server, "beacon")
    host.ask(b"HERE Chess " + b"x" * 40)
    (finding,) = findings(net, server, host.host)
    assert finding["outcome"] == "not listed, because its name has 40 bytes"
