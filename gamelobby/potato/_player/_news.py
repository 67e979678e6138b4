"""What a player's link passes on, which is the same for both kinds of link."""

from typing import NamedTuple

import attrs

from gamelobby.potato import _records as records

# Each link's do_chores is called this often.
CHORE_SECONDS = 0.5
PING_SECONDS = 2
# How often the last datagrams are sent, since nobody waits to hear that they arrived.
QUIT_COPIES = 3
# Inputs that were set since the last tick. Each is sent, so that no tap is lost here.
MAX_NEW_INPUTS = 16
# The most other players that a server can have us keep. No room of ours has more.
MAX_ROSTER = 65535


class State(NamedTuple):
    """A view, with the server's time. A plain server gives no time."""

    time: float
    view: bytes


@attrs.frozen
class Doubt:
    """The news that the level being loaded may have been replaced meanwhile."""


News = State | Doubt | records.Record
