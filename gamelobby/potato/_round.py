"""One round, seen from the server: where the world's code is called."""

from collections.abc import Iterator

from gamelobby.levels import Level
from gamelobby.potato import _wire as wire
from gamelobby.potato._seats import Client
from gamelobby.potato._world import IMatch

_GAMESTATE = wire.Command.GAMESTATE.value


class Round:
    def __init__(
        self, world: str, level: Level, level_frame: bytes, match: IMatch
    ) -> None:
        self.level = level
        self.level_frame = level_frame
        self.match = match
        self.playing: dict[int, Client] = {}
        self.seconds = 0.0
        self._world = world

    def join(self, client: Client) -> None:
        self.playing[client.id] = client
        self.match.join(client.id, client.nick)

    def leave(self, client: Client) -> None:
        if self.playing.pop(client.id, None):
            self.match.leave(client.id)

    def step(self, steps: int, seconds: float) -> None:
        """The round's clock runs only while somebody plays."""
        for _ in range(steps if self.playing else 0):
            self.seconds += seconds
            self.match.step(seconds)
            if self.match.finished:
                break

    def is_over(self, limit: float | None) -> bool:
        out_of_time = limit is not None and self.seconds >= limit
        return bool(self.playing) and (self.match.finished or out_of_time)

    def states(self) -> Iterator[tuple[Client, bytes]]:
        view, last, frame = self.match.view, None, b""
        for id, client in self.playing.items():
            state = view(id)
            if state != last:  # Many worlds show everyone the same.
                if len(state) > wire.DATA_BYTES:
                    raise ValueError(
                        f"world {self._world} made a state of {len(state)} bytes;"
                        f" a frame holds {wire.DATA_BYTES}"
                    )
                last = bytes(state)
                frame = wire.frame(_GAMESTATE, 1, last)
            yield client, frame
