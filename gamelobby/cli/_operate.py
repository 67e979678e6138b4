"""
``serve``, ``admin`` and ``check``: the operator's commands.

They import the server only when run, since the other commands do not need it.
"""

import json
import os
import socket
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import click
from twisted.logger import capturedLogs, formatEvent

from gamelobby.cli._output import say
from gamelobby.errors import CommandError, ConfigError, LevelError, Unreachable
from gamelobby.potato.racer._track import FILE_NAME as TRACK_FILE

# A reload may have large levels to check.
_ADMIN_SECONDS = 120


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def serve(options: tuple[str, ...]) -> None:
    """Run the server in the foreground."""
    from twisted.scripts.twistd import run

    sys.argv[1:] = ["-n", "--pidfile=", "gamelobby", *options]
    run()


@click.command()
@click.option(
    "--state-dir",
    type=click.Path(path_type=Path),
    default="gamelobby-state",
    show_default=True,
    metavar="DIR",
    help="The running server's.",
)
@click.argument("command")
@click.argument("arguments", nargs=-1)
@click.option("--reason", default="", help="For ban: shown to that range at /why.")
@click.option(
    "--for", "duration", default="", metavar="TIME", help="For ban: 90, 30m, 12h, 7d."
)
def admin(
    state_dir: Path,
    command: str,
    arguments: tuple[str, ...],
    reason: str,
    duration: str,
) -> None:
    """
    Command a running server.

    \b
    status        Each part's state, the players and the bans
    ban CIDR      Shut a range out, and remove its games and players
    unban CIDR    Lift a ban
    remove ID     Remove a listing
    kick ID       Remove a player
    level NAME    Change level now
    reload        Read the file and the levels again
    why ADDRESS   What was last heard from an address
    """
    from gamelobby.web._admin import socket_path

    if reason or duration:
        if command != "ban" or len(arguments) != 1:
            raise click.UsageError("--reason and --for go with: ban CIDR")
        arguments += (reason, duration)
    try:
        with (
            socket_path(state_dir) as path,
            socket.socket(socket.AF_UNIX) as connection,
        ):
            connection.settimeout(_ADMIN_SECONDS)
            connection.connect(path)
            connection.sendall(json.dumps([command, *arguments]).encode() + b"\n")
            with connection.makefile("rb") as stream:
                reply = json.loads(stream.readline())
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or "no answer"
        raise Unreachable(f"cannot reach a server in {state_dir}: {why}") from None
    if reply.get("error", "").startswith("usage:"):
        raise click.UsageError(reply["error"])
    if "error" in reply:
        raise CommandError(reply["error"])
    for line in reply["answer"].split("\n"):
        say(line)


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
