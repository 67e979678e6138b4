"""``serve`` and ``admin``: running a server. They need POSIX."""

import json
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from gamelobby.cli._output import print_json, say
from gamelobby.errors import CommandError, GamelobbyError, Unreachable

_ADMIN_SECONDS = 120
# These wait for the rounds to end, or for large levels to be checked.
_UNTIMED = ("drain", "reload")


def _need_posix(command: str) -> None:
    if not hasattr(socket, "AF_UNIX"):
        raise GamelobbyError(f"{command} needs a POSIX system, such as Linux")


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("options", nargs=-1, type=click.UNPROCESSED)
def serve(options: tuple[str, ...]) -> None:
    """Run the server in the foreground."""
    _need_posix("serve")
    from twisted.scripts.twistd import run

    sys.argv[1:] = ["-n", "--pidfile=", "gamelobby", *options]
    run()


@click.command()
@click.option(
    "--state-dir",
    type=click.Path(path_type=Path),
    default="gamelobby-state",
    envvar="GAMELOBBY_STATE_DIR",
    show_default=True,
    show_envvar=True,
    metavar="DIR",
    help="The running server's state folder.",
)
@click.argument("command")
@click.argument("arguments", nargs=-1)
@click.option("--reason", default="", help="For ban and kick: what they are told.")
@click.option(
    "--for",
    "duration",
    default="",
    metavar="TIME",
    help="For ban and drain: 90, 30m, 12h or 7d.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
def admin(
    state_dir: Path,
    command: str,
    arguments: tuple[str, ...],
    reason: str,
    duration: str,
    as_json: bool,
) -> None:
    """
    Command a running server.

    \b
    status          Each part's state, the players, the bans and the rules
    list [GAME]     Every listing, hidden ones included
    recent          The games of the last seven days, with their addresses
    refusals        The addresses that were lately refused, and why
    top             The addresses that send the most
    why ADDRESS     What was last heard from an address
    ban ADDRESS     Shut an address or a range out, with its games and players
    unban ADDRESS   Lift a ban
    hide PATTERN    Keep matching names off the list, and refuse such nicks
    unhide PATTERN  Lift that rule
    preview ...     What a ban or hide command would remove
    deny NAME       Never list this game
    undeny NAME     Lift that rule
    remove ID       Remove a listing
    kick ID|NICK    Remove a player
    invite NAME     Print a link with which a friend can moderate
    uninvite NAME   Make that link useless
    level NAME      Change level now
    reload          Read the file and the levels again
    backup FILE     Copy the saved state
    drain           Let the rounds end, then stop the server
    """
    _need_posix("admin")
    given = {"reason": reason, "duration": duration, "json": as_json}
    options = {name: value for name, value in given.items() if value}
    if command.removeprefix("lobby.") == "backup" and len(arguments) == 1:
        reply = _back_up(state_dir, command, arguments[0], options)
    else:
        reply = _ask(state_dir, [command, *arguments], options)
    if as_json:
        print_json(reply["data"])
    else:
        for line in reply["answer"].split("\n"):
            say(line)


def _ask(state_dir: Path, words: list[str], options: dict[str, Any]) -> Any:
    """Send one request, and return the reply once the server has hung up."""
    is_untimed = words[0].rpartition(".")[2] in _UNTIMED
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(None if is_untimed else _ADMIN_SECONDS)
            connection.connect(str(state_dir / "admin.sock"))
            connection.sendall(json.dumps([*words, options]).encode() + b"\n")
            with connection.makefile("rb") as stream:
                reply = json.loads(stream.read())
    except OSError as error:
        why = error.strerror or error
        raise Unreachable(f"cannot reach a server in {state_dir}: {why}") from None
    except ValueError:
        raise Unreachable(f"the server in {state_dir} gave no answer") from None
    if "error" in reply:
        raise (click.UsageError if reply.get("usage") else CommandError)(reply["error"])
    return reply


def _back_up(state_dir: Path, command: str, file: str, options: dict[str, Any]) -> Any:
    """
    Have the server copy its state within its own folder, and move the copy to *file*.

    The server may be unable to write anywhere else, as under the systemd unit.
    """
    target, staged = Path(file), state_dir / f"backup-{os.getpid()}.tmp"
    if target.resolve() == (state_dir / "state.sqlite").resolve():
        raise CommandError(f"{file} is the state file itself; choose another name")
    # The copy is renamed over the target, which would destroy a link or a device.
    is_special = os.path.islink(file) or (os.path.exists(file) and not target.is_file())
    if is_special or file.endswith("/"):
        raise CommandError(f"{file} is not a plain file; name one, old or new")
    try:
        # Making this first means that the server logs no backup that cannot be kept.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
            reply = _ask(state_dir, [command, file], options | {"staging": staged.name})
            _move_privately(staged, copy := Path(folder, "copy"))
            copy.replace(target)
    except OSError as error:
        raise CommandError(f"cannot write {file}: {error.strerror}") from None
    return reply


def _move_privately(source: Path, target: Path) -> None:
    """Move a file's contents to a new file on any disk, for its owner alone."""
    # Root may be reading from the server's folder, so it follows no link there.
    with open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW), "rb") as reader:
        source.unlink()
        target.touch(mode=0o600)
        with target.open("wb") as writer:
            shutil.copyfileobj(reader, writer)
            writer.flush()
            os.fsync(writer.fileno())
