"""What a player's link passes on, which is the same for both kinds of link."""

from typing import NamedTuple

from gamelobby.potato import _records as records

# Each link's do_chores is called this often.
CHORE_SECONDS = 0.5
PING_SECONDS = 2
# How often the last datagrams are sent, since nobody waits to hear that they arrived.
QUIT_COPIES = 3
# Inputs that were set since the last tick. Each is sent, so that no tap is lost here.
MAX_NEW_INPUTS = 16


class State(NamedTuple):
    """A view, with the server's time. A plain server gives no time."""

    time: float
    view: bytes


News = State | records.Record
