"""The registry, its protocols, restarts, bans and a bad disk, against a dict."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from tests.potato.raw import CONNECT, QUIT, READY, Raw, frame
from tests.store import disk
from tests.support import Socket, game, games, simulated
from tests.torque.engine import LIST_ALL, Engine, addresses, info

HOSTS = ["100.1.1.1", "100.1.1.2"]
SOCKETS = st.tuples(st.sampled_from(HOSTS), st.sampled_from([1, 2]))
NAMES = st.sampled_from([b"a", b"b"])
QUOTA, EXPIRY = 3, 100
# Every step takes a whole number of seconds, so nothing falls on a deadline.
OPTIONS = [f"--max-address-listings={QUOTA}", "--potato-rate=1"] + [
    f"--{protocol}-expiry={EXPIRY - 0.5}" for protocol in ("ogc", "torque")
]


class Lobby(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.exit = ExitStack()
        self.folder = self.exit.enter_context(tempfile.TemporaryDirectory())
        self.state = Path(self.folder, "state.sqlite")
        self.exit.enter_context(disk.unsynced())
        self.net = self.exit.enter_context(simulated())
        self.trouble = self.exit.enter_context(ExitStack())
        self.net.latency = 0.001
        self.start()
        pairs = [(host, port) for host in HOSTS for port in (1, 2)]
        self.ogc = {
            (h, p): Socket(self.net, self.server, "ogc", h, p) for h, p in pairs
        }
        self.torque = {
            (h, p): Engine(self.net, self.server, h, p + 10) for h, p in pairs
        }
        self.players = {host: Raw(self.net, self.server, host) for host in HOSTS}
        self.watcher = Socket(self.net, self.server, "ogc")
        self.browser = Socket(self.net, self.server, "torque")
        self.watcher.send(b"LISTALL:")
        self.time = 0
        self.model, self.ids, self.screen = {}, {}, {}
        self.used_ids, self.banned, self.seated = set(), set(), set()

    def start(self):
        world = "--potato-world=tests.potato.raw:Echo"
        self.server = self.net.serve(
            world,
            f"--state-dir={self.folder}",
            "--ogc-watch=99999",
            *OPTIONS,
            address="198.18.9.9",
        )

    def teardown(self):
        self.exit.close()

    def announce(self, key, players):
        neighbours = [each for each in self.model if each[1] == key[1]]
        unverified = [each for each in neighbours if each[0] == "ogc"]
        if key[1] in self.banned:
            return
        if key not in self.model and len(neighbours) >= QUOTA:
            if key[0] == "ogc" or not unverified:
                return
            del self.model[min(unverified, key=self.ids.get)]
        self.model[key] = (players, self.time + EXPIRY)

    def drop(self, condition):
        self.model = {
            key: value for key, value in self.model.items() if not condition(*key)
        }

    @rule(socket=SOCKETS, name=NAMES, players=st.integers(0, 2))
    def game(self, socket, name, players):
        self.ogc[socket].send(game(name, players=players))
        self.announce(("ogc", *socket, name.decode()), players)

    @rule(socket=SOCKETS, players=st.integers(0, 2))
    def heartbeat(self, socket, players):
        self.torque[socket].answers[10] = info(players=players)
        self.torque[socket].beat(0)
        self.announce(("torque", socket[0], socket[1] + 10, ""), players)

    @rule(socket=SOCKETS)
    def bare_quit(self, socket):
        self.ogc[socket].send(b"QUIT:")
        self.drop(
            lambda protocol, host, port, name: (
                (protocol, host, port) == ("ogc", *socket)
            )
        )

    @rule(socket=SOCKETS, netname=NAMES)
    def named_quit(self, socket, netname):
        self.ogc[socket].send(b"QUIT:tetris\t" + netname)
        self.drop(
            lambda _, host, port, name: (host, name) == (socket[0], netname.decode())
        )

    @rule(host=st.sampled_from(HOSTS))
    def join_or_leave(self, host):
        self.players[host].send(frame(QUIT if host in self.seated else CONNECT))
        self.seated = (self.seated ^ {host}) - self.banned

    @rule(host=st.sampled_from(HOSTS))
    def ban_or_unban(self, host):
        self.server.admin("unban" if host in self.banned else "ban", host)
        self.banned ^= {host}
        self.seated -= {host}
        self.drop(lambda _, listed, port, name: listed == host)

    @rule(seconds=st.sampled_from([10, 40]))
    def wait(self, seconds):
        self.time += seconds

    @rule(accident=st.sampled_from(disk.ACCIDENTS))
    def accident(self, accident):
        self.trouble.close()
        accident(self.state)

    @rule(trouble=st.sampled_from(disk.TROUBLES))
    def lasting_trouble(self, trouble):
        self.trouble.close()
        self.trouble.enter_context(trouble(self.state))

    @rule()
    def trouble_ends(self):
        self.trouble.close()

    @rule(seconds=st.sampled_from([0, 40]))
    def restart(self, seconds):
        self.trouble.close()
        self.server.stop()
        self.time += seconds
        self.net.advance(seconds)
        self.seated = set()
        self.start()

    @invariant()
    def every_list_agrees_with_the_model(self):
        for host in self.seated:
            self.players[host].send(frame(READY))
        self.net.advance(self.time + 0.8 - self.net.now)
        self.model = {k: v for k, v in self.model.items() if v[1] - 1 > self.time}
        ours, *listed = games(self.net, self.server)
        assert (ours["id"], ours["players"]) == (1, len(self.seated))
        found = {(g["protocol"], g["host"], g["port"], g["name"]): g for g in listed}
        assert {k: g["players"] for k, g in found.items()} == {
            k: players for k, (players, _) in self.model.items()
        }
        for key, each in found.items():
            assert (
                each["id"] == self.ids[key]
                if key in self.ids
                else each["id"] not in self.used_ids
            )
        self.ids = {key: each["id"] for key, each in found.items()}
        self.used_ids |= set(self.ids.values())
        for datagram in self.watcher.take():
            word, _, rest = datagram.partition(b":")
            id, *fields = rest.split(b"\t")
            self.screen[int(id)] = int(fields[-2]) if word == b"ENTRY" else None
        shown = {
            id: players for id, players in self.screen.items() if players is not None
        }
        assert shown == {g["id"]: g["players"] for g in (ours, *listed)}
        pages = self.browser.ask(LIST_ALL, wait=0.01)
        assert sorted(addresses(pages)) == sorted(
            k[1:3] for k in self.model if k[0] == "torque"
        )
        self.time += 1
        self.net.advance(self.time - self.net.now)


TestLobby = Lobby.TestCase
# Shrinking a failure would take minutes.
TestLobby.settings = settings(
    max_examples=12, stateful_step_count=30, phases=[Phase.generate]
)
