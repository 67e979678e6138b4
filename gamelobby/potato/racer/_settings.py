"""The racer's ``[world]`` table."""

import attrs

from gamelobby.config import setting
from gamelobby.potato.racer._track import MAX_LAPS


@attrs.frozen(kw_only=True)
class RacerSettings:
    """What an operator may change about the races. A reload applies to the next one."""

    laps: int | None = setting(
        None,
        "Laps in a race. By default, as many as the track says.",
        high=MAX_LAPS,
        live=True,
    )
    wait: float = setting(
        5,
        "The longest that a start waits for players who are loading.",
        metavar="S",
        low=0,
        high=600,
        live=True,
    )
    pause: float = setting(
        5,
        "How long the results are shown before the next level.",
        metavar="S",
        low=0,
        high=600,
        live=True,
    )
