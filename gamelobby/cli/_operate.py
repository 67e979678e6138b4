"""
``serve`` and ``admin``: running a server.

They import it only when run, since the other commands do not need it.
"""

import json
import socket
import sys
from pathlib import Path

import click

from gamelobby.cli._output import say
from gamelobby.errors import CommandError, Unreachable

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
