"""``check``: whether the server would take a file or a folder."""

import shutil
import tempfile
from pathlib import Path

import click
from twisted.logger import capturedLogs, formatEvent

from gamelobby.cli._output import say
from gamelobby.errors import ConfigError, LevelError
from gamelobby.levels import Level, level_key, load_level
from gamelobby.potato import find_world
from gamelobby.potato.racer import TRACK_FILE


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--world", help="For a level: the world that must be able to play it.")
def check(path: Path, world: str | None) -> None:
    """Check a configuration file, a level's zip or folder, or a racer's track."""
    if not path.exists():
        raise ConfigError(f"{path} does not exist")
    try:
        say(f"{path}: {_verdict(path, world)}")
    except LevelError as error:
        raise LevelError(f"{path}: {error}") from None


def _verdict(path: Path, world: str | None) -> str:
    if path.is_dir() or path.suffix.strip().lower() == ".zip":
        return _check_level(path, world)
    if path.is_file() and path.name.lower() == TRACK_FILE:
        # A track is checked apart from the files around it, as a level of its own.
        with tempfile.TemporaryDirectory() as folder:
            shutil.copyfile(path, Path(folder, TRACK_FILE))
            _play(load_level(folder), world := world or "racer")
        return f"a valid track, playable by {world}; put it in a folder or NAME.zip"
    if path.is_file() and ".toml" in (suffix.lower() for suffix in path.suffixes):
        return _check_configuration(path)
    raise ConfigError(
        f"{path} is neither a level (a folder or NAME.zip), a {TRACK_FILE},"
        " nor a file of settings (NAME.toml)"
    )


def _check_level(path: Path, world: str | None) -> str:
    level = load_level(path)
    names = [level_key(member) for member in level.members]
    tracks = [name for name in names if name.rpartition("/")[2] == TRACK_FILE]
    has_zips = any(name.endswith(".zip") and "/" not in name for name in names)
    if path.is_dir() and (has_zips or len(tracks) > 1):
        say(f"note: {path} is checked as one level; if it holds levels, check each")
    if world := world or ("racer" if tracks else None):
        _play(level, world)
    playable = f", playable by {world}" if world else ""
    return f"valid{playable}; {level.size} bytes, SHA-256 {level.sha256}"


def _play(level: Level, world: str) -> None:
    load = getattr(find_world(world), "load", None)
    try:
        if load:
            load(level)
    except LevelError:
        raise
    except Exception as error:
        raise LevelError(f"{world} raised {type(error).__name__}: {error}") from None


def _check_configuration(path: Path) -> str:
    """Build the whole server on a network in memory, and print what it logs."""
    # The server takes a second to import, which the other commands are spared.
    from gamelobby._service import Assembly, configuration, find_protocols
    from gamelobby.testing import Network

    protocols, host = find_protocols(), Network(0).host("127.0.0.1")
    config = configuration(protocols)
    config.parse([f"--config={path}"])
    # The real state folder may be in use, so the server gets another.
    # Windows cannot delete what the server, which is never stopped, may have open.
    state = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with state as folder, capturedLogs() as logged:
        server = Assembly(
            host,
            host.seconds,
            config,
            protocols,
            config.load(),
            Path(folder),
            sockets=host.sockets,
        )
    for event in logged:
        say(f"note: {formatEvent(event)}")
    if troubles := server.lobby.levels.troubles():
        raise LevelError(troubles[0])
    return "valid"
