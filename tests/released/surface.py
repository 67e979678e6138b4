"""
What programs can see of gamelobby: flags, settings' keys, routes, JSON keys, metrics.

``python -m tests.released.surface > tests/released/VERSION.json`` records a release.
Then take out of that file whatever the release's manual does not show.
"""

import json
import re

import click

from gamelobby._service._options import options_of
from gamelobby._service._sections import configuration, find_protocols
from gamelobby.cli._main import gamelobby as command_line
from gamelobby.testing import Network
from tests.admin.support import answer
from tests.support import Socket, game, get
from tests.torque.engine import Engine

APIS = "/api/games /api/history /api/levels /api/rooms /api/why /healthz"
OTHER_ROUTES = "/ /embed /why /api/events /levels/raceway.zip /metrics"
ADMIN_COMMANDS = (
    "status, list, top, why 100.1.1.1, remove 2, kick Ada, level hairpin, reload,"
    " hide x, unhide x, deny x, undeny x, ban 100.9.9.9, unban 100.9.9.9"
)
# The manual names no key under these.
UNDOCUMENTED = ("details", "more", "protocols")


def flags():
    return [
        f"{option.flag} {option.dotted_key}"
        for section in configuration(find_protocols()).sections()
        for option in options_of(section)
    ]


def commands():
    context = click.Context(command_line)
    return [
        f"{name} {spelling}"
        for name in command_line.list_commands(context)
        for parameter in command_line.get_command(context, name).params
        if isinstance(parameter, click.Option)
        for spelling in parameter.opts
    ]


def keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, path)
    elif isinstance(value, dict) and not path.endswith(UNDOCUMENTED):
        for key, item in value.items():
            yield from keys(item, f"{path} {key}")
    else:
        yield path


def served():
    with Network() as net:
        server = net.serve("--trust=127.0.0.1")
        Socket(net, server, "ogc", "100.1.1.1").ask(game())
        Socket(net, server, "ogc", "100.1.1.1").ask(b"junk")
        Engine(net, server, "100.1.1.1").beat()
        net.run(net.join(server, "Ada").until_playing())
        found = [
            key
            for route in APIS.split()
            for key in keys(get(net, server, route, "100.1.1.1").json(), route)
        ]
        for route in OTHER_ROUTES.split():
            if get(net, server, route, "127.0.0.1", "HEAD").status == 200:
                found.append(route)
        for name, *words in map(str.split, ADMIN_COMMANDS.split(",")):
            found += keys(answer(net, server, name, *words), f"admin {name}")
        text = get(net, server, "/metrics", "127.0.0.1").body.decode()
    text = re.sub(r'\b(version|le)="[^"]*"', r"\1", text)
    # The process's own metrics are prometheus_client's, and need Linux.
    return found + re.findall(r"(?m)^gamelobby_(?!process_)\S+", text)


def surface():
    return {
        "flags": sorted(flags()),
        "commands": sorted(commands()),
        "served": sorted(set(served())),
    }


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))
