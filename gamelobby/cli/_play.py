"""``play``: a whole client in a page of code. The drawing is in ``_screen``."""

import importlib.util
import itertools
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from twisted.internet.task import deferLater

from gamelobby import potato
from gamelobby.cli._arguments import cache_option, endpoint, levels_url_option
from gamelobby.cli._output import progress_bar
from gamelobby.cli._running import run
from gamelobby.errors import GamelobbyError, LevelError, MalformedDatagram
from gamelobby.levels import Level, LevelCache
from gamelobby.potato._wire import DEFAULT_PORT
from gamelobby.potato.racer import Controls, State, Track

_FRAME_SECONDS = 1 / 60


async def race(reactor: Any, screen: Any, host: str, port: int, **options: Any) -> None:
    """Play until the window is closed, or the game ends for us."""
    track: Track | None = None
    state: State | None = None

    def on_level(level: Level) -> None:
        nonlocal track, state
        try:
            track, state = Track.load(level), None
        except LevelError as error:
            why = f"play knows only the racer's levels, not {level.name}: {error}"
            raise LevelError(why) from None

    def on_state(data: bytes) -> None:
        nonlocal state
        with suppress(MalformedDatagram):
            if (latest := State.decode(data)).follows(state):
                state = latest

    player = await potato.join(
        reactor, host, port, on_level=on_level, on_state=on_state, **options
    )
    try:
        for number in itertools.count():
            if player.error:
                raise player.error
            if screen.closed():
                break
            player.control(Controls(number, *screen.pedals()).encode())
            nicks = {**player.roster, player.id: player.nick}
            screen.draw(track, state if player.playing else None, nicks)
            await deferLater(reactor, _FRAME_SECONDS)
    finally:
        await player.quit()


@click.command()
@click.argument(
    "server", type=endpoint(DEFAULT_PORT), default="127.0.0.1", metavar="[HOST[:PORT]]"
)
@click.option("--nick", default="Player", show_default=True)
@cache_option
@levels_url_option
def play(
    server: tuple[str, int], nick: str, cache: Path | None, levels_url: str | None
) -> None:
    """Race in a window. The arrow keys drive, and Escape leaves."""
    if importlib.util.find_spec("pygame") is None:
        raise GamelobbyError("play needs the package pygame-ce: install the play extra")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    from gamelobby.cli._screen import Screen

    async def main(reactor: Any) -> None:
        with progress_bar() as progress:
            levels = LevelCache(reactor, cache)
            await race(
                reactor,
                Screen(),
                *server,
                nick=nick,
                cache=levels,
                levels_url=levels_url,
                progress=progress,
            )

    run(main)
