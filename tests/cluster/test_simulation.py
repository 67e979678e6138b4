"""Three nodes through random words and faults, against a model with one memory."""

import random

import pytest

from tests.cluster.nodes import EXPIRY, ROUND

HONEST, OUTLAW = "100.1.1.1", "100.6.6.6"
# Each game is a host, a name and a title. The last two may be banned or denied.
GAMES = [
    (HONEST, "a", "Tetris"),
    (HONEST, "rude", "Tetris"),
    (OUTLAW, "b", "Tetris"),
    (HONEST, "c", "Doom"),
]
ORDERS = [("ban", OUTLAW), ("hide", "rude"), ("deny", "Doom")]
SHUTS_OUT = {ORDERS[0]: GAMES[2], ORDERS[2]: GAMES[3]}
# Time to connect again, and for a game that a stale rule kept out to be written again.
SETTLING_SECONDS = 5 + ROUND


class Story:
    """
    Does things to the nodes, and notes the latest word on each subject.

    :ivar claims: By game and node, when it was last announced and with what players.
    :ivar in_doubt: The games that were announced while some node may have held a ban
        or a denial of them. The nodes must agree on these, but may do so either way.
    :ivar may_linger: The claims that a QUIT at another node may have failed to reach.
    """

    def __init__(self, net, redis, nodes, seed, quit_seconds=0):
        self.quit_seconds = quit_seconds
        self.net, self.redis, self.nodes = net, redis, nodes
        self.dice = redis.dice = random.Random(seed)
        self.claims = {game: {} for game in GAMES}
        self.may_linger = {game: set() for game in GAMES}
        self.orders, self.in_doubt, self.down = {}, set(), set()

    def step(self):
        node = self.dice.choice(self.nodes)
        if node in self.down:
            if self.dice.random() < 0.4:
                self.down.remove(node)
                node.start()
            return
        actions = {
            self.announce: 8,
            self.quit: 4,
            self.order: 4,
            self.reload: 1,
            self.partition: 4,
            self.stop: 1,
            self.trouble_in_redis: 1,
        }
        self.dice.choices(list(actions), actions.values())[0](node)

    def announce(self, node):
        host, name, title = game = self.dice.choice(GAMES)
        node.announce(host, name, players := self.dice.randrange(8), title)
        if node.games(hidden=True).get((host, name)) is not None:
            self.claims[game][node] = (self.net.now, players)

    def quit(self, node, game=None):
        host, name, title = game = game or self.dice.choice(GAMES)
        if (host, name) in node.games(hidden=True):
            claims, self.claims[game] = self.claims[game], {}
            for other, claim in claims.items():
                if other is not node and not self.reaches(node, other, game, claim[0]):
                    self.may_linger[game].add(claim)
        node.quit(host, name, title)
        self.net.advance(self.quit_seconds)

    def reaches(self, node, other, game, heard):
        """Say whether both are in step, and *node* knows what *other* heard then."""
        maker = other.cluster._exchange._games._node.id
        linked = {link.reactor.address for link in self.redis.links}
        return all(
            each.address in linked - self.redis.cut_off
            and each.cluster.health().state == "ok"
            and each not in self.down
            for each in (node, other)
        ) and any(
            (claim.node, claim.listing.name.decode()) == (maker, game[1])
            and abs(claim.heard - heard) < 0.03
            for slot in node.registry.ledger.by_id.values()
            for claim in slot.claims
        )

    def order(self, node):
        command, subject = order = self.dice.choice(ORDERS)
        self.in_doubt.add(SHUTS_OUT.get(order))
        if order in node.rules() and self.dice.random() < 0.7:
            node.admin(f"un{command}", subject)
            self.orders.pop(order, None)
        elif command == "ban":
            reason, brief = f"reason {self.dice.random()}", self.dice.random() < 0.3
            node.admin("ban", subject, reason, *["--for=3s"] * brief)
            self.orders[order] = None if brief else reason
        elif order not in node.rules():
            node.admin(command, subject)
            self.orders[order] = ""

    def reload(self, node):
        """A ban in one node's settings ends that node's claims, and no other's."""
        node.reload(HONEST)
        for game in GAMES:
            if game[0] == HONEST:
                self.claims[game].pop(node, None)
        self.net.advance(self.dice.choice([0, 2]))
        node.reload()

    def partition(self, node):
        node.cut_off(node.address not in self.redis.cut_off)

    def stop(self, node):
        self.down.add(node)
        if self.dice.random() < 0.5:
            node.server.stop()
        else:
            self.net.advance(1.1)  # A crash may lose what came in its last second.
            node.crash()

    def trouble_in_redis(self, node):
        self.dice.choice([self.redis.flush, self.redis.restart])()

    def heal(self):
        self.redis.cut_off.clear()
        while self.down:
            self.down.pop().start()
        self.net.advance(SETTLING_SECONDS)
        # The clocks differ a little, so nothing is judged as it runs out.
        while any(
            abs(self.net.now - heard - EXPIRY) < 1
            for game in GAMES
            for heard, _ in (*self.claims[game].values(), *self.may_linger[game])
        ):
            self.net.advance(1)

    def check_agreement(self):
        first, *others = self.nodes
        for node in others:
            assert (node.rules(), node.games()) == (first.rules(), first.games())
        assert {node.cluster.health().state for node in self.nodes} == {"ok"}

    def check_latest_word(self):
        orders = {order: why for order, why in self.orders.items() if why is not None}
        assert self.nodes[0].rules() == orders
        shown = self.nodes[0].games()
        absent = {SHUTS_OUT.get(order, GAMES[1]) for order in orders}
        for game, claims in self.claims.items():
            oldest = (self.net.now - EXPIRY, None)
            heard, players = max([oldest, *claims.values()])
            lingering = [n for when, n in self.may_linger[game] if when > heard]
            if game in absent:
                assert game[:2] not in shown
            else:
                in_doubt = game in self.in_doubt and (players is not None or lingering)
                assert in_doubt or shown.get(game[:2]) in (players, *lingering)


SEEDS = range(3)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_nodes_end_on_the_latest_word(net, redis, nodes, seed):
    story = Story(net, redis, nodes, seed, quit_seconds=0.5)
    for _ in range(4):
        for _ in range(30):
            story.step()
            net.advance(story.dice.choice([0.05, 0.05, 0.5, 3]))
        story.heal()
        story.check_latest_word()
        story.check_agreement()
        # Amid faults few QUITs are sure to reach another node, so one comes after them.
        story.quit(story.dice.choice(nodes), GAMES[0])
        story.check_latest_word()


@pytest.mark.parametrize("seed", SEEDS)
def test_they_agree_even_on_words_that_come_at_once(net, redis, nodes, seed):
    story = Story(net, redis, nodes, seed)
    for _ in range(3):
        for _ in range(40):
            story.step()
            net.advance(story.dice.choice([0, 0, 0.001, 0.03]))
        story.heal()
        story.check_agreement()
