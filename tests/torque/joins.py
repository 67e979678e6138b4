"""Many clicks at once on a simulated network. The benchmarks use this too."""

from tests.net.routers import Network
from tests.torque.openmbu import Game
from tests.torque.parties import QUIET


def clicks(seed, count, *, symmetric, latency, loss):
    """
    Have *count* players each click a game of their own, all behind routers.

    Return the pairs of player and host, once every attempt has ended.
    """
    with Network(seed, latency=latency) as net:
        server = net.serve(*QUIET, "--no-http", "--torque-relay-ports=28100-28299")
        master = (server.address, server.ports["torque"])

        def start(symmetric, port=0):
            machine = net.router(symmetric=symmetric).host()
            return Game(machine, master, port, machine.random.random)

        pairs = [(start(symmetric), start(False, 28000)) for _ in range(count)]
        for number, (_, host) in enumerate(pairs):
            host.host(b"%06d" % number)
        net.advance(2)
        listings = [server.registry.get(id) for id in server.registry.ids()]
        # The loss begins early, so that the master has missed some of its polls.
        net.loss = loss
        net.advance(18)
        for (player, _), listing in zip(pairs, listings, strict=True):
            net.advance(10 / count)
            player.click((listing.host, listing.port))
        net.advance(45)
        for pair in pairs:
            for game in pair:
                game.close()
    return pairs


def is_connected(player):
    """Say whether a player got in, and once only."""
    return (player.outcome, player.accepted) == ("connected", 1)


def is_relayed(player):
    return player.server[0] == player.master[0]
