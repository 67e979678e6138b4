"""
Simulated servers that share a simulated Redis. To use them elsewhere::

    redis = Redis(net, monkeypatch)
    node = Node(net, redis, tmp_path, 1, "--potato-rooms=2", potato=True, world=World())

``node.server`` is then the kit's server, and ``node.address`` its public address.
"""

import attrs

from gamelobby._guard._addresses import parse_network
from tests.store.disk import crash
from tests.support import Socket, game

EXPIRY = 60
# Within this time, each node has written everything again.
ROUND = 16


class Node:
    def __init__(
        self,
        net,
        redis,
        folder,
        number,
        *options,
        potato=False,
        world=None,
        torque=False,
    ):
        self.net, self.redis, self.world = net, redis, world
        self.address = f"198.18.9.{number}"
        self.state = folder / str(number) / "state.sqlite"
        self.options = [
            *(() if potato else ("--no-potato", "--no-http", "--no-bundled-levels")),
            *(() if torque else ("--no-torque",)),
            f"--public-address={self.address}",
            *("--redis=redis://localhost", f"--ogc-expiry={EXPIRY}"),
            f"--state-dir={self.state.parent}",
            *options,
        ]
        self.start()

    def start(self):
        self.server = self.net.serve(
            *self.options, address=self.address, world=self.world
        )
        self.admin, self.registry = self.server.admin, self.server.registry
        self.lobby = self.server._assembly.lobby
        self.guard = self.lobby.guard
        self.cluster = self.server._assembly.parts["redis"]

    def crash(self):
        """Stop without a last word to Redis or to the disk."""
        was_cut_off = self.address in self.redis.cut_off
        self.cut_off()
        crash(self.server, self.state)
        self.cut_off(was_cut_off)

    def cut_off(self, cut=True):
        (self.redis.cut_off.add if cut else self.redis.cut_off.discard)(self.address)

    def say(self, host, datagram):
        socket = Socket(self.net, self.server, "ogc", host, 11000)
        socket.ask(datagram, wait=0)
        socket.transport.stopListening()

    def announce(self, host, name="a", players=1, title="Tetris"):
        self.say(host, game(name.encode(), title.encode(), players=players))

    def quit(self, host, name="a", title="Tetris"):
        self.say(host, f"QUIT:{title}\t{name}".encode())

    def reload(self, *banned):
        bans = tuple(map(parse_network, banned))
        self.guard.reconfigure(attrs.evolve(self.guard.settings, ban=bans))

    def games(self, hidden=False):
        ids = self.registry.all_ids() if hidden else self.registry.ids()
        listings = [self.registry.get(id, hidden=True) for id in ids]
        return {(each.host, each.name.decode()): each.players for each in listings}

    def rules(self):
        guard = self.guard
        return {
            **{("ban", str(b.network.network_address)): b.reason for b in guard.bans},
            **{("hide", rule.text): "" for rule in guard.hidden_names},
            **{("deny", rule.text): "" for rule in guard.denied_games},
        }
