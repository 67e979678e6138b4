"""What ``play`` and ``bots`` know of a race."""

from contextlib import suppress

from gamelobby.errors import LevelError, MalformedDatagram
from gamelobby.levels import Level
from gamelobby.potato import racer


class Dashboard:
    """
    One player's picture of the race. It has ``potato.join``'s callbacks.

    A server without sessions sends no messages, so then there are no times or results.
    """

    def __init__(self) -> None:
        self.track: racer.Track | None = None
        self.state: racer.State | None = None
        #: How many laps this race has.
        self.laps = 0
        #: The seconds that each of this player's laps took.
        self.lap_times: list[float] = []
        #: The results, from the end of a race until this player is in the next.
        self.results: racer.Results | None = None
        self._controls = racer.Controls(0, 0, 0)

    def controls(self, throttle: float, steering: float) -> bytes:
        """
        Return the input for ``Player.control``.

        Its number goes up only with a change, since a session sends unchanged input
        less often.
        """
        last = self._controls
        if racer.Controls(last.number, throttle, steering).encode() != last.encode():
            self._controls = racer.Controls(last.number + 1, throttle, steering)
        return self._controls.encode()

    def on_level(self, level: Level) -> None:
        """Read the track, or raise ``LevelError`` if the level is another game's."""
        self.track = self.state = None
        try:
            self.track = racer.Track.load(level)
        except LevelError as error:
            why = f"play knows only the racer's levels, not {level.name}: {error}"
            raise LevelError(why) from None
        self.laps = self.track.laps

    def on_state(self, data: bytes) -> None:
        with suppress(MalformedDatagram):
            if (state := racer.State.decode(data)).follows(self.state):
                self.state = state

    def on_message(self, data: bytes) -> None:
        with suppress(MalformedDatagram):
            match racer.decode_message(data):
                case racer.Briefing(laps):
                    self.laps, self.lap_times, self.results = laps, [], None
                case racer.LapTime(lap, seconds):
                    self.lap_times[lap - 1 :] = [seconds]
                case racer.Results() as results:
                    self.results = results


def stopwatch(seconds: float | None) -> str:
    """Return a time such as ``1:02.35``, or a dash for none."""
    if seconds is None:
        return "-"
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"


def results_table(results: racer.Results) -> list[tuple[str, ...]]:
    """Return the results as rows of text, under a row of headings."""
    rows = [
        (
            str(place),
            each.nick,
            str(each.laps),
            stopwatch(each.seconds),
            stopwatch(each.best_lap),
            str(each.score),
        )
        for place, each in enumerate(results.places, 1)
    ]
    return [("#", "DRIVER", "LAPS", "TIME", "BEST LAP", "SCORE"), *rows]
