"""
What programs can see of gamelobby: flags, settings' keys, JSON keys and metrics.

``python -m tests.released.surface > tests/released/VERSION.json`` records a release.
"""

import json
import re

import click

from gamelobby._service._options import options_of
from gamelobby._service._sections import configuration, find_protocols
from gamelobby.cli._main import gamelobby as command_line
from gamelobby.testing import Network
from tests.support import Socket, game, get
from tests.torque.engine import Engine

ROUTES = ("/api/games", "/api/history", "/api/levels", "/api/why", "/healthz")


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
    elif isinstance(value, dict):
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
        found = [
            key
            for route in ROUTES
            for key in keys(get(net, server, route, "100.1.1.1").json(), route)
        ]
        text = get(net, server, "/metrics", "127.0.0.1").body.decode()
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
