"""``play``: the racer's client. The drawing is in ``_screen``."""

import os
from pathlib import Path
from typing import Any

import click
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater

from gamelobby import potato
from gamelobby.cli._arguments import (
    admission,
    as_usage,
    cache_option,
    endpoint,
    levels_url_option,
    room_options,
)
from gamelobby.cli._dashboard import Dashboard, results_table
from gamelobby.cli._output import print_table, progress_bar, say
from gamelobby.cli._running import run
from gamelobby.cli._tickets import ticket_file
from gamelobby.errors import GamelobbyError
from gamelobby.levels import LevelCache
from gamelobby.net import Socket
from gamelobby.tools import Periodic

_FRAME_SECONDS = 1 / 60
# The server is asked to hold the seat for this long if the link is lost.
_RESUME_SECONDS = 60


async def race(
    reactor: Any,
    screen: Any,
    host: str,
    port: int,
    ticket: Path | None = None,
    **options: Any,
) -> None:
    """
    Play until the window is closed, or the game ends for this player.

    :param ticket: The file in which the seat's ticket is kept.
    """
    dashboard, printed = Dashboard(), None
    joining = potato.join(
        reactor,
        host,
        port,
        on_level=dashboard.on_level,
        on_state=dashboard.on_state,
        on_message=dashboard.on_message,
        resume=_RESUME_SECONDS,
        ticket=ticket.read_text("ascii", "ignore") if ticket else None,
        **options,
    )
    with as_usage("join with those options"):
        player = await _connect(reactor, screen, Deferred.fromCoroutine(joining))
    if player is None:
        return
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


async def _connect(
    reactor: Any, screen: Any, joining: Deferred[potato.Player]
) -> potato.Player | None:
    """Keep the window alive while *joining*. Return ``None`` if it is closed first."""
    closed = False

    def frame() -> None:
        nonlocal closed
        screen.draw_connecting()
        if closed := screen.closed():
            joining.cancel()

    frames = Periodic(reactor, _FRAME_SECONDS, frame)
    frames.start()
    try:
        return await joining
    except CancelledError:
        if closed:
            return None
        raise
    finally:
        frames.stop()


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
@room_options
@cache_option
@levels_url_option
def play(
    server: Socket, nick: str, cache: Path | None, levels_url: str | None, **rooms: Any
) -> None:
    """Race in a window. The arrow keys drive, and Escape leaves."""
    options = admission(**rooms)
    screen = _open_screen()

    async def main(reactor: Any) -> None:
        levels = LevelCache(reactor, cache)
        with (
            progress_bar() as progress,
            ticket_file(levels.folder, server, nick) as ticket,
        ):
            await race(
                reactor,
                screen,
                *server,
                ticket=ticket,
                nick=nick,
                cache=levels,
                levels_url=levels_url,
                progress=progress,
                **options,
            )

    run(main)
