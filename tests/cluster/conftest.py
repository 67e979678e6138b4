import pytest

from tests.cluster.nodes import Node
from tests.cluster.redis import Redis
from tests.store import disk


@pytest.fixture
def redis(net, monkeypatch):
    net.latency = 0
    with disk.unsynced():
        yield Redis(net, monkeypatch)


@pytest.fixture
def nodes(net, redis, tmp_path):
    nodes = [Node(net, redis, tmp_path, number) for number in (1, 2, 3)]
    net.advance(1)
    return nodes
