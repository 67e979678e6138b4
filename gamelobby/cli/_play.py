"""``play``: the racer's client. The drawing is in ``_screen``."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import filelock
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

from gamelobby import potato
from gamelobby.cli._arguments import as_usage, endpoint
from gamelobby.cli._dashboard import Dashboard, results_table
from gamelobby.cli._joining import for_join, joining_options
from gamelobby.cli._output import print_table, progress_bar, say
from gamelobby.cli._running import run
from gamelobby.errors import GamelobbyError
from gamelobby.levels import LevelCache
from gamelobby.net import Socket
from gamelobby.tools import Periodic

_FRAME_SECONDS = 1 / 60
# The server is asked to hold the seat for this long if the link is lost.
_RESUME_SECONDS = 60


async def race(
    reactor: Any, screen: Any, *server: Any, ticket: Path | None = None, **options: Any
) -> None:
    """
    Play until the window is closed, or the game ends for this player.

    :param ticket: The file in which the seat's ticket is kept.
    """
    dashboard, printed = Dashboard(), None
    joining = Deferred.fromCoroutine(
        potato.join(
            reactor,
            *server,
            on_level=dashboard.on_level,
            on_state=dashboard.on_state,
            on_message=dashboard.on_message,
            resume=_RESUME_SECONDS,
            ticket=ticket.read_text("ascii", "ignore") if ticket else None,
            **options,
        )
    )
    # Meanwhile the window is kept alive. Closing it is like pressing Ctrl-C.
    frames = Periodic(
        reactor,
        _FRAME_SECONDS,
        lambda: joining.cancel() if screen.closed() else screen.draw_connecting(),
    )
    frames.start()
    try:
        with as_usage("join with those options"):
            player = await joining
    finally:
        frames.stop()
    try:
        if ticket and player.ticket:
            ticket.write_text(player.ticket, "ascii", "ignore")
        if player.room:
            say(f"Room {player.room}")
        while not screen.closed():
            if player.error:
                raise player.error
            player.control(dashboard.controls(*screen.pedals()))
            screen.draw(dashboard, player)
            if dashboard.results and dashboard.results is not printed:
                printed = dashboard.results
                print_table(results_table(printed))
            await deferLater(reactor, _FRAME_SECONDS)
    finally:
        await player.quit()


@contextmanager
def ticket_file(cache: Path, server: Socket, nick: str) -> Iterator[Path | None]:
    """
    Yield the file for the ticket that gets a nick its seat back after a crash.

    Leaving cleanly deletes it. There is none while another window has it, since that
    would lose its seat.
    """
    path = cache / "tickets" / hashlib.sha256(repr((server, nick)).encode()).hexdigest()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch()
        lock = filelock.FileLock(f"{path}.lock").acquire(blocking=False)
    except OSError:  # This includes filelock's Timeout.
        yield None
    else:
        with lock:
            yield path
            path.unlink(missing_ok=True)


def _open_screen() -> Any:
    """Open the window. Only this needs pygame, which is an optional dependency."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        import pygame
    except ImportError:
        why = "play needs the package pygame-ce: install the play extra"
        raise GamelobbyError(why) from None
    if not getattr(pygame, "IS_CE", False):
        why = "play needs pygame-ce, not pygame: uninstall both, then install pygame-ce"
        raise GamelobbyError(why)
    from gamelobby.cli._screen import Screen

    return Screen()


@click.command()
@click.argument(
    "server",
    type=endpoint(potato.DEFAULT_PORT),
    default="127.0.0.1",
    metavar="[HOST[:PORT]]",
)
@click.option("--nick", default="Player", show_default=True, help="Your name.")
@joining_options
def play(server: Socket, nick: str, cache: Path | None, **given: Any) -> None:
    """Race in a window. The arrow keys drive, and Escape leaves."""
    options = for_join(**given)
    screen = _open_screen()

    async def main(reactor: Any) -> None:
        levels = LevelCache(reactor, cache)
        with progress_bar() as bar, ticket_file(levels.folder, server, nick) as ticket:
            options.update(nick=nick, cache=levels, progress=bar)
            await race(reactor, screen, *server, ticket=ticket, **options)

    run(main)
