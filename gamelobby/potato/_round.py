"""One round, seen from the server. The work of every tick is here."""

from gamelobby.levels import Level
from gamelobby.potato import _wire as wire
from gamelobby.potato._client import Client, State
from gamelobby.potato._session_wire import MAX_STATE
from gamelobby.potato._world import IMatch, World, has_sessions, wrong_result

# These are looked up for every state, and an enum's members are slow to find.
_GAMESTATE = wire.Command.GAMESTATE.value
_PLAYING = State.PLAYING


class Round:
    """
    A match, with its level and its players.

    :ivar number: What tells its states and inputs from those of other rounds.
    :ivar players: The clients that have joined the match, away or not, by id.
    :ivar seconds: How long it has been played.
    """

    def __init__(self, world: World, number: int, level: Level, match: IMatch) -> None:
        self.number = number
        self.level = level
        self.match = match
        self.players: dict[int, Client] = {}
        self.seconds = 0.0
        self._world = world
        self._max_state = MAX_STATE if has_sessions(world) else wire.DATA_BYTES

    def step(self, steps: int, seconds: float) -> None:
        """Move the match on. Its clock runs only while somebody has joined it."""
        for _ in range(steps if self.players else 0):
            self.seconds += seconds
            self.match.step(seconds)
            if self.match.finished:
                break

    def is_over(self, limit: float | None) -> bool:
        out_of_time = limit is not None and self.seconds >= limit
        return bool(self.players) and (self.match.finished or out_of_time)

    def send_states(self, seconds: float) -> None:
        """Send each player its view, and a session whatever else it has due."""
        view, last, frame = self.match.view, None, b""
        for id, client in self.players.items():
            if client.state is not _PLAYING:
                continue
            state = view(id)
            if type(state) is not bytes or len(state) > self._max_state:
                state = self._checked(state)
            if client.channel is not None:
                for datagram in client.channel.datagrams(seconds, state):
                    client.send(client.peer, datagram)
            elif len(state) > wire.DATA_BYTES:
                client.dismissal = "this game's state is too large for your client"
            else:
                if state != last:  # Many worlds show everyone the same.
                    last, frame = state, wire.frame(_GAMESTATE, 1, state)
                if client.proven:  # This saves a call for nearly every state.
                    client.send(client.peer, frame)
                else:
                    client.write(frame)

    def _checked(self, state: object) -> bytes:
        if not isinstance(state, bytes | bytearray | memoryview):
            raise wrong_result(self.match, "view", "bytes", state)
        if len(state := bytes(state)) > self._max_state:
            raise ValueError(
                f"world {self._world.name} made a state of {len(state)} bytes;"
                f" {type(self.match).__name__}.view may return {self._max_state}"
            )
        return state
