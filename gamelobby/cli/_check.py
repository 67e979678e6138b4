"""``check``, which imports the server only when run."""

import os
import tempfile
from itertools import combinations
from pathlib import Path

import click
from twisted.logger import capturedLogs, formatEvent

from gamelobby.cli._output import say
from gamelobby.errors import ConfigError, LevelError
from gamelobby.potato.racer._track import FILE_NAME as TRACK_FILE


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--world", help="For a level: the world that must be able to play it.")
def check(path: Path, world: str | None) -> None:
    """Check a configuration file, or a level's zip or folder."""
    from gamelobby.levels._library import name_of

    if not path.exists():
        raise ConfigError(f"{path} does not exist")
    if path.name.lower() == TRACK_FILE:
        path = path.parent
    if name := name_of(Path(os.path.abspath(path))):
        try:
            say(f"{path}: {_check_level(name, path, world)}")
        except LevelError as error:
            raise LevelError(f"{path}: {error}") from None
    else:
        for note in _check_configuration(path):
            say(f"note: {note}")
        say(f"{path}: valid")


def _check_level(name: str, path: Path, world: str | None) -> str:
    from gamelobby.levels._archive import LevelLimits, check_name, fold
    from gamelobby.levels._snapshot import snapshot
    from gamelobby.potato._world import find_world

    check_name(name)
    level = snapshot(name, path, LevelLimits(), None)
    if any(fold(member).rpartition("/")[2] == TRACK_FILE for member in level.members):
        world = world or "racer"
    if world:
        rules = find_world(world)
        try:
            rules.load(level)
        except LevelError:
            raise
        except Exception as error:
            raise LevelError(
                f"{world} raised {type(error).__name__}: {error}"
            ) from None
    playable = f", playable by {world}" if world else ""
    return f"valid{playable}; {level.size} bytes, SHA-256 {level.sha256}"


def _check_configuration(path: Path) -> list[str]:
    """Build the whole server, on a network in memory. Return what it logged."""
    from gamelobby._assembly import Assembly, configuration, find_protocols
    from gamelobby._simulation import Host, Wires

    protocols, host = find_protocols(), Host(Wires(0), "127.0.0.1")
    config = configuration(protocols)
    config.parse([f"--config={path}"])
    with tempfile.TemporaryDirectory() as folder, capturedLogs() as logged:
        lobby = Assembly(
            host, host.seconds, config, protocols, config.load(), Path(folder)
        ).lobby
    if problems := lobby.levels.problems():
        raise LevelError(f"level {min(problems.values())}")
    for (one, a), (other, b) in combinations(lobby.listeners.items(), 2):
        if a.port == b.port != 0:
            raise ConfigError(f"{one} and {other} cannot share UDP port {a.port}")
    return [formatEvent(event) for event in logged]
