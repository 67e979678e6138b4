"""What a host is told at /why."""

import attrs
import pytest

from gamelobby._admin import diagnosis_text
from gamelobby.config import PartSettings
from gamelobby.net import DatagramServer, Reason
from tests.admin.support import answer
from tests.support import Connection, Socket, fill, game, get, listing

HOST = "100.1.1.1"


def findings(net, server, *keys):
    found = answer(net, server, "why", HOST)["findings"]
    return [tuple(each[key] for key in keys) for each in found]


@pytest.mark.parametrize("one_port", [True, False])
def test_of_35_games_the_refused_come_first_by_name_and_stay(net, one_port):
    server = net.serve()
    first = Socket(net, server, "ogc", HOST)
    hosts = [first if one_port else Socket(net, server, "ogc", HOST) for _ in range(35)]
    for n in (*range(35), *range(32)):
        hosts[n].ask(game(b"g%d" % n))
    refused = [("quota", f"g{n}", True) for n in (34, 33, 32)]
    found = findings(net, server, "reason", "name", "problem")
    assert found[:4] == [*refused, ("listed", "g31", False)]
    assert '\n- "g34", ogc announcement from port' in server.admin("why", HOST)

    server.admin("remove", "2")
    hosts[34].ask(game(b"g34"))
    assert findings(net, server, "reason", "name", "problem")[:3] == [
        *refused[1:],
        ("removed", "g0", True),
    ]


def test_a_problem_shows_among_more_listings_than_are_shown(net):
    server = net.serve(f"--trust={HOST}")
    for port in range(1, 101):
        fill(server, 1, host=HOST, port=port, hidden=port == 99)
    found = findings(net, server, "reason", "port")
    assert (len(found), found[0]) == (64, ("private-game", 99))


@pytest.mark.parametrize("name", ["東京\u3000夜", 'Al\'s "best"', "{port} \\n {"])
def test_a_name_is_shown_as_it_was_written(net, name):
    server = net.serve()
    Socket(net, server, "ogc", HOST).ask(game(name.encode()))
    expected = f'listed as "{name}" (Tetris)'
    assert findings(net, server, "name", "outcome") == [(name, expected)]


def test_a_name_is_read_in_the_operators_encoding(net):
    server = net.serve("--text-encoding=latin-1")
    Socket(net, server, "ogc", HOST).ask(game(b"Espa\xf1ol"))
    assert findings(net, server, "name") == [("Español",)]


def test_an_unreachable_game_is_never_told_that_all_is_well(net):
    server = net.serve()
    fill(server, 1, host=HOST, details={"reachable": False})
    ((reason, advice),) = findings(net, server, "reason", "advice")
    assert reason == "listed-unreachable" and "UDP 5000" in advice


def test_a_ban_is_one_finding_with_its_end(net):
    server = net.serve()
    fill(server, 1, host=HOST)
    end = (
        server.admin("ban", HOST, "spam", "1h").splitlines()[0].partition(" until ")[2]
    )
    for protocol in ("ogc", "torque", "potato"):
        Socket(net, server, protocol, HOST).ask(game())
    get(net, server, "/", HOST)
    outcome = f"dropped, because this address is banned (spam) until {end}"
    assert findings(net, server, "reason", "outcome") == [("banned", outcome)]


def test_trouble_with_the_site_comes_after_the_diagnosis(net):
    server = net.serve()
    Connection(net, server, HOST).request("/", "POST", Content_Length=10**9).response()
    assert findings(net, server, "protocol") == [(None,), ("http",)]
    fill(server, 1, host=HOST)
    assert findings(net, server, "protocol") == [("ogc",), ("http",)]


def test_a_new_server_claims_only_the_time_that_it_knows(net):
    server = net.serve("--no-potato", "--no-ogc", "--no-torque")
    for wait, span in ((30, "30 seconds, "), (570, "10 minutes, "), (3000, "hour")):
        net.advance(wait)
        assert f"in the last {span}" in findings(net, server, "outcome")[0][0]


class Talker(DatagramServer):
    """A protocol that lists a game, or notes the reason that it is sent."""

    name = "talk"

    def __init__(self, lobby):
        super().__init__(lobby)
        self.registry = lobby.registry

    def decode(self, datagram):
        return datagram.decode()

    def handle(self, word, peer):
        if word.startswith("list "):
            details = {"reachable": True} if word == "list reachable" else {}
            where = {"host": peer.host, "port": peer.port, "details": details}
            self.registry.publish(listing(protocol="talk", **where), 600)
        else:
            reason = Reason(word, "so {detail}", "Mend {port}.", word == "refused")
            self.explain(peer, "word", reason, "it goes")


@attrs.frozen
class TalkPlugin:
    name = title = "talk"
    settings = PartSettings

    def makeService(self, settings, lobby):
        return lobby.listen(Talker(lobby), 7000)


@pytest.mark.parametrize(
    ("words", "reasons"),
    [
        (["refused"], ["refused"]),
        (["refused", "list it"], ["listed"]),
        (["list it", "refused"], ["refused", "listed"]),
        (["waiting", "list it"], ["listed"]),
        (["list it", "waiting"], ["waiting", "listed"]),
        (["listed-old", "listed-slow", "list it"], ["listed-slow"]),
        (["listed-slow", "list reachable"], ["listed"]),
        (["listed-slow"], ["nothing-heard"]),
    ],
)
def test_another_protocols_notes_show_while_they_hold(net, words, reasons):
    server = net.serve(plugins=[TalkPlugin()])
    host = Socket(net, server, "talk", HOST, 4000)
    for word in words:
        host.ask(word.encode())
    found = findings(net, server, "reason", "outcome", "advice")
    assert [reason for reason, *_ in found] == reasons
    if reasons[0] in words:
        assert found[0][1:] == ("so it goes", "Mend 4000.")


def test_the_text_names_the_contact():
    finding = {"name": None, "heard": None, "outcome": "nothing", "advice": "Wait."}
    diagnosis = {
        "address": HOST,
        "findings": [finding],
        "contact": "ops\x1b@example.org",
    }
    assert diagnosis_text(diagnosis).splitlines() == [
        f"What this server knows of {HOST}:",
        "- nothing.",
        "  Wait.",
        "The operator's contact: ops\ufffd@example.org",
    ]
