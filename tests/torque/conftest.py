import pytest

from tests.torque.openmbu import Game


@pytest.fixture
def start_game(net):
    """Return a function that starts OpenMBU on a host, or behind a router."""
    games = []

    def start(server, place=None, port=0):
        place = place or net
        reactor = place.host() if hasattr(place, "host") else place
        master = (server.address, server.ports["torque"])
        games.append(Game(reactor, master, port, reactor.random.random))
        return games[-1]

    yield start
    for game in games:
        game.close()
