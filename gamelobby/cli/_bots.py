"""``bots``: players that fetch the level and race."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from twisted.internet.defer import CancelledError, Deferred, DeferredList

from gamelobby import potato
from gamelobby.cli._arguments import (
    cache_option,
    endpoint,
    json_option,
    levels_url_option,
    seconds_option,
)
from gamelobby.cli._output import print_json, print_table, say
from gamelobby.cli._running import run
from gamelobby.errors import GamelobbyError, LevelError, MalformedDatagram, Unreachable
from gamelobby.levels import Level, LevelCache
from gamelobby.potato._wire import DEFAULT_PORT
from gamelobby.potato.racer import State, Track
from gamelobby.potato.racer._driver import drive


class Bot:
    """In a world other than the racer's it just keeps its seat."""

    def __init__(self, number: int) -> None:
        self.nick = f"bot{number}"
        self.player: potato.Player | None = None
        self.error: GamelobbyError | None = None
        self.levels: list[str] = []
        self.states = self.laps = 0
        # Different paces make a race of it.
        self._pace = 1 - number % 8 * 0.03
        self._track: Track | None = None
        self._state: State | None = None

    async def play(self, reactor: Any, host: str, port: int, **options: Any) -> None:
        try:
            self.player = await potato.join(
                reactor,
                host,
                port,
                nick=self.nick,
                on_level=self.on_level,
                on_state=self.on_state,
                **options,
            )
            await self.player.until_over()
        except GamelobbyError as error:
            self.error = error
        finally:
            if self.player:
                await self.player.quit()

    def on_level(self, level: Level) -> None:
        self.levels.append(level.name)
        self._track = self._state = None
        with suppress(LevelError):
            self._track = Track.load(level)

    def on_state(self, data: bytes) -> None:
        self.states += 1
        if self.player and self._track:
            with suppress(MalformedDatagram):
                if (state := State.decode(data)).follows(self._state):
                    if self._state and state.cars[0].laps > self._state.cars[0].laps:
                        self.laps += 1
                    self._state = state
                    self.player.control(drive(self._track, state, self._pace).encode())


@click.command()
@click.argument("server", type=endpoint(DEFAULT_PORT), metavar="HOST[:PORT]")
@click.option("--count", type=click.IntRange(1, 4096), default=4, show_default=True)
@seconds_option("--seconds", 60, "How long to play.")
@cache_option
@levels_url_option
@json_option
def bots(
    server: tuple[str, int],
    count: int,
    seconds: float,
    cache: Path | None,
    levels_url: str | None,
    as_json: bool,
) -> None:
    """Fill a Potato game with bots. It fails if none of them gets to play."""
    team = [Bot(number) for number in range(1, count + 1)]

    async def main(reactor: Any) -> None:
        options: Any = {"cache": LevelCache(reactor, cache), "levels_url": levels_url}
        games = [
            Deferred.fromCoroutine(b.play(reactor, *server, **options)) for b in team
        ]
        everyone: Deferred[Any] = DeferredList(games, consumeErrors=True)
        timer = reactor.callLater(seconds, everyone.cancel)
        for _, failure in await everyone:
            # Being cancelled by the timer is how a bot is meant to end.
            if failure and (timer.active() or not failure.check(CancelledError)):
                failure.raiseException()

    run(main)
    errors = [bot.error for bot in team if bot.error]
    report = {
        "joined": sum(bot.states > 0 for bot in team),
        "states": sum(bot.states for bot in team),
        "laps": sum(bot.laps for bot in team),
        "levels": list(dict.fromkeys(name for bot in team for name in bot.levels)),
    }
    if as_json:
        print_json(report)
    elif report["joined"]:
        rows = [(bot.nick, bot.states, bot.laps, ", ".join(bot.levels)) for bot in team]
        print_table([("BOT", "STATES", "LAPS", "LEVELS"), *rows])
    if not report["joined"]:
        nobody = Unreachable(f"no bot got to play in {seconds:g} s")
        raise errors[0] if errors else nobody
    if errors:
        early = f"{len(errors)} of {count} bots stopped early"
        say(f"gamelobby: {early}: {errors[0]}", err=True)
