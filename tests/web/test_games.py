"""``/api/games``: its order, its names, and the cache behind it."""

import json
import random

import pytest

from tests.support import Connection, fill, games, get, listing


def ids(net, server, query=""):
    return [each["id"] for each in games(net, server, query=query)]


@pytest.mark.parametrize("query", ["", "?game=tetris"])
def test_official_games_are_marked_and_come_first(net, tmp_path, query):
    (config := tmp_path / "c.toml").write_text('official = ["100.1.0.200:5000"]')
    server = net.serve("--no-potato", f"--config={config}")
    listed = fill(server, 300)
    first, *others = games(net, server, query=query)
    assert (first["id"], first["official"]) == (listed[200], True)
    assert [(x["id"], x["official"]) for x in others] == [
        (id, False) for id in listed if id != listed[200]
    ]
    assert ids(net, server, "?game=other") == []
    config.write_text("")
    server.admin("reload")
    assert ids(net, server, query) == listed


def test_names_are_read_in_the_operators_encoding_and_matched_as_names(net):
    server = net.serve("--no-potato", "--text-encoding=latin-1")
    fill(server, 1, b"\xc9lan", name=b"\x01Espa\xf1ol")
    fill(server, 1, b"elan ", first=1)
    fill(server, 1, b"other", first=2)
    found = games(net, server, query="?game=%C3%A9LAN")
    assert [each["game"] for each in found] == ["Élan", "elan "]
    assert found[0]["name"] == "\x01Español"


@pytest.mark.parametrize("path", ["/api/games", "/api/history"])
def test_a_parameter_longer_than_any_name_is_refused(net, path):
    server = net.serve("--no-potato")
    assert get(net, server, f"{path}?game={'a' * 1024}").status == 200
    refused = get(net, server, f"{path}?game={'a' * 1025}")
    assert refused.status == 400
    assert refused.json() == {"error": "parameter game is over 1024 bytes"}


def test_only_what_has_changed_is_encoded_again(net, monkeypatch):
    server = net.serve("--no-potato")
    listed = fill(server, 2000)
    encoded, dumps = [], json.dumps

    def spy(value, **options):
        encoded.append(value)
        return dumps(value, **options)

    def cost():
        encoded.clear()
        get(net, server, "/api/games")
        return sum(isinstance(each, dict) and "official" in each for each in encoded)

    monkeypatch.setattr(json, "dumps", spy)
    assert (cost(), cost()) == (2000, 0)
    server.registry.remove(listed[5])
    fill(server, 1, first=1000, players=3)
    assert cost() == 1


def test_the_cache_never_shows_a_stale_list(net):
    server, chance = net.serve("--no-potato"), random.Random(1)
    registry = server.registry
    fill(server, 400)
    for _ in range(25):
        for _ in range(chance.choice([1, 1, 60])):
            game = chance.choice([b"Tetris", b"Doom"])
            fields = {"players": chance.randrange(9), "hidden": chance.random() < 0.2}
            new = listing(chance.randrange(500), game=game, **fields)
            id = registry.publish(new, 1800)
            if chance.random() < 0.3:
                registry.remove(id)
        for query, game in (("", None), ("?game=doom", b"doom")):
            shown = [(x["id"], x["players"]) for x in games(net, server, query=query)]
            true = [(id, registry.get(id).players) for id in registry.ids(game)]
            assert shown == sorted(true)


def test_a_list_that_changes_while_it_is_sent_has_each_game_once(net):
    server = net.serve("--no-potato")
    listed = fill(server, 3000)
    reader = Connection(net, server).request("/api/games", Connection="close")
    reader.transport.pauseProducing()
    net.advance(1)
    for id in listed[::2]:
        server.registry.remove(id)
    reader.transport.resumeProducing()
    shown = [each["id"] for each in reader.response().json()["games"]]
    assert shown == sorted(set(shown)) and set(listed[1::2]) <= set(shown)
    assert listed[0] in shown and listed[-2] not in shown
