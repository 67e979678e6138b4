"""``bots``: players that fetch the level and race."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from twisted.internet.defer import Deferred, DeferredList, TimeoutError

from gamelobby import potato
from gamelobby.cli._arguments import as_usage, endpoint, json_option, seconds_option
from gamelobby.cli._dashboard import Dashboard
from gamelobby.cli._joining import for_join, joining_options
from gamelobby.cli._output import print_json, print_table, say
from gamelobby.cli._running import run
from gamelobby.errors import GamelobbyError, LevelError, Unreachable
from gamelobby.levels import Level, LevelCache
from gamelobby.net import Socket
from gamelobby.potato.racer import drive


class Bot:
    """A player that drives itself. In any world but the racer, it only keeps a seat."""

    def __init__(self, number: int) -> None:
        self.nick = f"bot{number}"
        self.player: potato.Player | None = None
        self.error: GamelobbyError | None = None
        self.levels: list[str] = []
        self.states = self.laps = 0
        self.dashboard = Dashboard()
        # Different paces make a race of it.
        self._pace = 1 - number % 8 * 0.03

    async def join(self, reactor: Any, server: Socket, **options: Any) -> potato.Player:
        """Take a seat. *options* are those of ``potato.join``."""
        with as_usage("join with those options"):
            self.player = await potato.join(
                reactor,
                *server,
                nick=self.nick,
                on_level=self.on_level,
                on_state=self.on_state,
                **options,
            )
        return self.player

    async def play(self, reactor: Any, server: Socket, **options: Any) -> None:
        """Take a seat unless it has one, and play until cancelled or sent away."""
        try:
            player = self.player or await self.join(reactor, server, **options)
            await player.until_over()
        except GamelobbyError as error:
            self.error = error
        finally:
            if self.player:
                await self.player.quit()

    def on_level(self, level: Level) -> None:
        self.levels.append(level.name)
        with suppress(LevelError):
            self.dashboard.on_level(level)

    def on_state(self, data: bytes) -> None:
        self.states += 1
        before = self.dashboard.state
        self.dashboard.on_state(data)
        track, state = self.dashboard.track, self.dashboard.state
        if self.player and track and state:
            if before and state.cars[0].laps > before.cars[0].laps:
                self.laps += 1
            best = drive(track, state, self._pace)
            self.player.control(self.dashboard.controls(best.throttle, best.steering))

    @property
    def room(self) -> str:
        """The code of its room, if it was told one."""
        return (self.player and self.player.room) or ""


async def _play_for(
    reactor: Any,
    team: list[Bot],
    server: Socket,
    seconds: float,
    cache: Path | None,
    **options: Any,
) -> None:
    options["cache"] = LevelCache(reactor, cache)
    if options["room"] == potato.NEW_PRIVATE_ROOM:
        first = await team[0].join(reactor, server, **options)
        options["room"] = first.room
        say(f"Room {first.room}", err=True)
    games = [Deferred.fromCoroutine(b.play(reactor, server, **options)) for b in team]
    for game in games:
        game.addTimeout(seconds, reactor)
    outcomes: Any = await DeferredList(games, consumeErrors=True)
    for _, failure in outcomes:
        # Running out of time is how a bot is meant to end.
        if failure and not failure.check(TimeoutError):
            failure.raiseException()


@click.command()
@click.argument("server", type=endpoint(potato.DEFAULT_PORT), metavar="HOST[:PORT]")
@click.option(
    "--count",
    type=click.IntRange(1, 4096),
    default=4,
    show_default=True,
    help="How many bots.",
)
@seconds_option("--seconds", 60, "How long to play.")
@joining_options
@json_option
def bots(
    server: Socket,
    count: int,
    seconds: float,
    cache: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Fill a Potato game with bots. It fails if none of them gets to play."""
    team = [Bot(number) for number in range(1, count + 1)]
    options = for_join(**given)
    run(lambda reactor: _play_for(reactor, team, server, seconds, cache, **options))
    errors = [bot.error for bot in team if bot.error]
    report = {
        "joined": sum(bot.states > 0 for bot in team),
        "states": sum(bot.states for bot in team),
        "laps": sum(bot.laps for bot in team),
        "levels": list(dict.fromkeys(name for bot in team for name in bot.levels)),
        "rooms": list(dict.fromkeys(bot.room for bot in team if bot.room)),
    }
    if as_json:
        print_json(report)
    elif report["joined"]:
        rows = [(b.nick, b.room, b.states, b.laps, ", ".join(b.levels)) for b in team]
        print_table([("BOT", "ROOM", "STATES", "LAPS", "LEVELS"), *rows])
    if not report["joined"]:
        nobody = Unreachable(f"no bot got to play in {seconds:g} s")
        raise errors[0] if errors else nobody
    if errors:
        early = f"{len(errors)} of {count} bots stopped early"
        say(f"gamelobby: {early}: {errors[0]}", err=True)
