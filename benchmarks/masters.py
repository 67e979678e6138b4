"""The same work, in each list protocol's own words. Every reply is checked."""

import itertools
import random
import struct
from pathlib import Path

from benchmarks.harness import BURST
from tests.e2e.process import Process, eventually, free_port

# Lists in one burst. Their pages must fit in the client's socket buffer.
_LISTS = 64


class Master:
    """Servers 0 to *count*, each with a mission and a changing number of players."""

    def __init__(self, run, pid, port, count):
        self.pid, self.count = pid, count
        self.crowd = run.crowd(port)
        self.dice = random.Random(0)
        self.players = [peer % 17 for peer in range(count)]
        self._turn = itertools.cycle(range(count))
        for start in range(0, count, BURST):
            self.register(range(start, min(start + BURST, count)))

    def challenges(self, peers):
        self.crowd.burst(self.pid, [(peer, self.HEARTBEAT) for peer in peers])
        found = {}
        while len(found) < len(peers):
            peer, datagram = self.crowd.hear()
            if self.is_challenge(datagram):
                found[peer] = datagram
        return found.items()

    def register(self, peers):
        answers = [
            (p, self.info(p, challenge)) for p, challenge in self.challenges(peers)
        ]
        # The last message draws a reply, which shows that the rest are done.
        self.crowd.burst(self.pid, [*answers, (0, self.NOBODY)])
        assert self.read_list() == 0
        return len(peers)

    def reregister(self):
        return self.register(list(itertools.islice(self._turn, BURST)))

    def full_lists(self):
        self.crowd.burst(self.pid, [(peer, self.EVERYONE) for peer in range(_LISTS)])
        for _ in range(_LISTS):
            assert self.read_list() == self.count
        return _LISTS

    def filtered_lists(self):
        """Before each query, one server's player count changes."""
        messages, expected = [], []
        for peer, challenge in self.challenges(
            list(itertools.islice(self._turn, _LISTS))
        ):
            self.players[peer] = (self.players[peer] + 1) % 17
            mission, busy = (
                self.dice.choice([None, None, 0, 1, 2]),
                self.dice.random() < 0.5,
            )
            messages += [
                (peer, self.info(peer, challenge)),
                (peer, self.query(mission, busy)),
            ]
            among = self.players if mission is None else self.players[mission::3]
            expected.append(
                len(among) - (among.count(0) + among.count(16) if busy else 0)
            )
        self.crowd.burst(self.pid, messages)
        assert [self.read_list() for _ in expected] == expected
        return len(expected)


class Torque(Master):
    HEARTBEAT = b"\x16" + bytes(5)
    EVERYONE = b"\x06\0\0\0\1\0\xff\5Bench\3any" + struct.pack(
        "<BBIIBBHB", 0, 255, 2, 0, 0, 9, 0, 0
    )
    NOBODY = EVERYONE.replace(b"Bench", b"Other")

    def __init__(self, run, server, count):
        self.server = server
        super().__init__(run, server.process.pid, server.ports["torque"], count)

    def is_challenge(self, datagram):
        return datagram[0] == 10

    def info(self, peer, challenge):
        numbers = (
            16,
            2 | 4 << peer % 4,
            4003,
            1,
            peer % 5,
            2000 + peer % 1500,
            self.players[peer],
        )
        names = b"\5Bench\1%d" % (peer % 3)
        return b"\x0c" + challenge[1:] + names + struct.pack("<BIIBBIB", *numbers)

    def query(self, mission, busy):
        """All nine fields are in use, and no two queries are likely to be alike."""
        low, high = (1, 15) if busy else (0, self.dice.randrange(16, 255))
        regions, bots, mhz = (
            self.dice.randrange(*r) for r in ((64,), (4, 255), (1, 2000))
        )
        name = b"\3any" if mission is None else b"\1%d" % mission
        numbers = struct.pack(
            "<BBIIBBHB", low, high, regions | 2, 4003, 3, bots, mhz, 0
        )
        return b"\x06\0\0\0\1\0\xff\5Bench" + name + numbers

    def read_list(self):
        servers = 0
        while True:
            if (page := self.crowd.hear()[1])[0] == 8:
                servers += (len(page) - 10) // 6
                if page[6] + 1 >= page[7]:
                    return servers


class DPMaster(Master):
    HEARTBEAT = b"\xff\xff\xff\xffheartbeat DarkPlaces\n"
    EVERYONE = b"\xff\xff\xff\xffgetservers Bench 3 empty full"
    NOBODY = EVERYONE.replace(b"Bench", b"Other")

    def __init__(self, run, count):
        port = free_port()
        options = (
            f"-l 127.0.0.1 -p {port} -N 0 -n {count + 9} -H 14 -v 0 --allow-loopback"
        )
        process = run.start(
            Process, [run.dpmaster, *options.split(), "-j", run.folder()]
        )
        eventually(lambda: f":{port:04X} " in Path("/proc/net/udp").read_text())
        super().__init__(run, process.process.pid, port, count)

    def is_challenge(self, datagram):
        return datagram[4:12] == b"getinfo "

    def info(self, peer, challenge):
        return (
            b"\xff\xff\xff\xffinfoResponse\n\\gamename\\Bench\\protocol\\3\\gametype\\%d"
            b"\\sv_maxclients\\16\\clients\\%d\\challenge\\%b"
        ) % (peer % 3, self.players[peer], challenge[12:])

    def query(self, mission, busy):
        query = self.EVERYONE.removesuffix(b" empty full") if busy else self.EVERYONE
        return query if mission is None else query + b" gametype=%d" % mission

    def read_list(self):
        servers = 0
        while True:
            page = self.crowd.hear()[1]
            servers += (len(page) - 22) // 7
            if page.endswith(b"\\EOT\0\0\0"):
                return servers - 1


class OGC:
    """Hosts 0 to *count*, of which the first 32 run a game of their own."""

    def __init__(self, run, server, count):
        self.server, self.pid, self.count = server, server.process.pid, count
        self.crowd = run.crowd(server.ports["ogc"])
        self._sent = 0
        for start in range(0, count, BURST):
            self.update(min(BURST, count - start))

    def update(self, size=BURST):
        messages = []
        for turn in range(self._sent, self._sent + size):
            players, peer = divmod(turn, self.count)
            fields = (b"Small" if peer < 32 else b"Bench", peer, players % 999)
            messages.append(
                (peer, b"GAME:%b\t1.0\tGame %d\tIPv4\t%d\t999\twait" % fields)
            )
        self.crowd.burst(self.pid, messages)
        self._sent += size
        self.crowd.wait_until_read()
        return size

    def check(self):
        """Every host is listed with the player count that it last sent."""
        turns = range(self._sent - self.count, self._sent)
        expected = {f"Game {n % self.count}": n // self.count % 999 for n in turns}
        listed = self.server.games("protocol=ogc")
        assert {game["name"]: game["players"] for game in listed} == expected

    def small_lists(self):
        self.crowd.burst(
            self.pid, [(peer, b"LISTGAMES:Small") for peer in range(_LISTS)]
        )
        for _ in range(_LISTS * 32):
            assert b"\tSmall\t" in self.crowd.hear()[1]
        self.crowd.burst(self.pid, [(peer, b"LISTQUIT:") for peer in range(_LISTS)])
        return _LISTS
