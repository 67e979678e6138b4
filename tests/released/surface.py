"""
What programs can see of gamelobby: names, signatures, flags, JSON keys and metrics.

``python -m tests.released.surface > tests/released/VERSION.json`` records a release.
"""

import importlib
import inspect
import json
import pkgutil
import re

import click
from zope.interface.interface import InterfaceClass, Method

import gamelobby
from gamelobby._service._options import options_of
from gamelobby._service._sections import configuration, find_protocols
from gamelobby.cli._main import gamelobby as command_line
from gamelobby.testing import Network
from tests.support import Socket, game, get
from tests.torque.engine import Engine

# Programs are handed these, so their constructors are not promised.
HANDED_OUT = {"Announcement", "Host", "Level", "Peer", "Player", "Watch"}
ROUTES = ("/api/games", "/api/history", "/api/levels", "/api/why", "/healthz")


def parameters(function):
    """Return each parameter as its name, its kind and its default, if it has one."""
    return [
        [each.name, each.kind.name, *default(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def default(value):
    if value is inspect.Parameter.empty:
        return []
    plain = isinstance(value, bytes | float | int | str | tuple | None)
    return [repr(value) if plain else "..."]


def members(name, thing):
    """Yield a public object and its members, with the parameters of the callable."""
    if isinstance(thing, InterfaceClass):
        for member in thing.names(all=True):
            method = isinstance(thing[member], Method)
            positional = thing[member].positional if method else ()
            required = thing[member].required if method else ()
            yield (
                f"{name}.{member}",
                [
                    [
                        each,
                        "POSITIONAL_OR_KEYWORD",
                        *([] if each in required else ["..."]),
                    ]
                    for each in positional
                ],
            )
    elif inspect.isclass(thing):
        ours = [c for c in thing.__mro__ if c.__module__.startswith("gamelobby.")]
        handed_out = thing.__name__ in HANDED_OUT or name == "testing.Server"
        made = not handed_out and any("__init__" in vars(c) for c in ours)
        yield name, parameters(thing) if made else []
        for member in {m for c in ours for m in vars(c) if not m.startswith("_")}:
            value = getattr(thing, member)
            method = inspect.isfunction(value) or inspect.ismethod(value)
            yield f"{name}.{member}", parameters(value) if method else []
    else:
        yield name, parameters(thing) if inspect.isroutine(thing) else []


def python():
    found = {}
    for module in pkgutil.walk_packages(gamelobby.__path__, "gamelobby."):
        if "._" not in module.name:
            face = importlib.import_module(module.name)
            for name in getattr(face, "__all__", ()):
                dotted = f"{module.name.removeprefix('gamelobby.')}.{name}"
                found.update(members(dotted, getattr(face, name)))
    return found


def flags():
    return [
        f"{option.flag} {option.dotted_key} {option.field.default}"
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
        server = net.serve()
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
        "python": dict(sorted(python().items())),
        "flags": sorted(flags()),
        "commands": sorted(commands()),
        "served": sorted(set(served())),
    }


if __name__ == "__main__":
    text = json.dumps(surface(), indent=1)
    # One line for each signature.
    print(re.sub(r"\n {3,}|\n  (?=\])", "", text))
