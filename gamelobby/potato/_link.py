"""A server's connection to one player, which is all that the rooms know of networks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sized
from typing import ClassVar

from gamelobby.net import Peer
from gamelobby.potato._outbox import Outbox
from gamelobby.potato._records import Record, Redirect

# What is done with an input: it is given the data and the frame's argument count.
InputHandler = Callable[[bytes, int], object]


def ignore(*arguments: object) -> None:
    """Stand in for a callback that is not wanted just now."""


class Link(ABC):
    """
    A way to one player: plain frames, a session or a WebSocket.

    A link proves its player's address before it goes to the door. From then on it only
    gathers what arrives, and its room comes for that in the tick. Inputs alone are
    passed on at once.

    :ivar peer: Where the player is.
    :ivar outbox: The records that wait to be sent.
    :ivar unread: Is not empty while :meth:`next_record` may have something.
    :ivar heard: Set at each sign of life. Its room clears it.
    :ivar cut: Whether it knows that nothing is getting through.
    :ivar fault: Why it cannot go on, if it cannot.
    :ivar ended: Whether it has let go of everything, and does nothing more.
    :ivar on_input: Called with each input. It may raise ``MalformedDatagram``.
    :ivar on_record: Called when a record may have arrived.
    :ivar on_move: Called when :attr:`peer` has changed.
    """

    #: What the operator is told that it is.
    kind: ClassVar[str]
    #: Whether it can carry neither messages nor large states.
    plain: ClassVar[bool] = False
    unread: Sized

    def __init__(self, peer: Peer, outbox: Outbox) -> None:
        self.peer = peer
        self.outbox = outbox
        self.heard = self.cut = self.ended = False
        self.fault = ""
        self.on_input: InputHandler = ignore
        self.on_record: Callable[[], object] = ignore
        self.on_move: Callable[[], object] = ignore

    @property
    @abstractmethod
    def rtt(self) -> float | None:
        """The round trip in seconds, once it has been measured."""

    @abstractmethod
    def next_record(self) -> Record | None:
        """Take the next record, or raise ``MalformedDatagram`` if there can be none."""

    @abstractmethod
    def send_record(self, record: Record) -> None:
        """Have a record delivered, once and in order."""

    @abstractmethod
    def send_state(self, state: bytes) -> None:
        """Send an encoded state now, or not at all."""

    @abstractmethod
    def ping(self) -> None:
        """Ask for a sign of life."""

    @abstractmethod
    def flush(self) -> None:
        """Send whatever is due. This is called at every tick."""

    @abstractmethod
    def close(self, last: Record) -> None:
        """Deliver what waits and then *last*, and end."""

    @abstractmethod
    def end(self) -> None:
        """End now, with one more try at sending what waits."""

    def gather(self, crowded: bool) -> None:  # noqa: B027 (Only some links need it.)
        """A tick begins. On a crowded server, a link may read only then."""

    def can_follow(self, redirect: Redirect) -> bool:
        """Say whether this link's player could go where *redirect* points."""
        return False
