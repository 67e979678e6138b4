"""The racer's window."""

import cmath
import math
from collections.abc import Mapping

import pygame

from gamelobby._text import printable
from gamelobby.errors import GamelobbyError
from gamelobby.potato.racer import Car, Phase, State, Track

_FIELD = (900, 620)
_PANEL_WIDTH = 240
_GRASS, _ROAD, _KERB, _PANEL = "#3f7d4a", "#3b3f49", "#d9dde3", "#161a22"
_TEXT, _DIM, _MINE = "#f2f4f8", "#9aa3b5", "#ffd23f"
_PAINT = ("#ff6b6b", "#4dabf7", "#b197fc", "#38d9a9", "#ffa94d", "#f783ac")
_CAR_SHAPE = (13 + 4j, 13 - 4j, 6 - 7j, -11 - 7j, -11 + 7j, 6 + 7j)


class Screen:
    def __init__(self) -> None:
        try:
            pygame.display.init()
            self.surface = pygame.display.set_mode(
                (_FIELD[0] + _PANEL_WIDTH, _FIELD[1])
            )
        except pygame.error as error:
            raise GamelobbyError(f"cannot open a window: {error}") from None
        pygame.display.set_caption("gamelobby")
        pygame.font.init()
        self._fonts = {size: pygame.font.Font(None, size) for size in (20, 26, 36, 96)}
        self._track: Track | None = None
        self._backdrop = pygame.Surface(_FIELD)
        self._scale, self._middle = 1.0, 0j

    def closed(self) -> bool:
        asked = any(event.type == pygame.QUIT for event in pygame.event.get())
        return asked or pygame.key.get_pressed()[pygame.K_ESCAPE]

    def pedals(self) -> tuple[int, int]:
        """Return the throttle and the steering."""
        down = pygame.key.get_pressed()
        throttle = down[pygame.K_UP] - down[pygame.K_DOWN]
        return throttle, down[pygame.K_RIGHT] - down[pygame.K_LEFT]

    def draw(
        self, track: Track | None, state: State | None, nicks: Mapping[int, str]
    ) -> None:
        self.surface.fill(_PANEL)
        if track is None or state is None:
            self._write("Loading...", 36, _DIM, center=self.surface.get_rect().center)
        else:
            if track is not self._track:
                self._lay_out(track)
            self.surface.blit(self._backdrop)
            target = track.points[state.cars[0].checkpoint % len(track.points)]
            pygame.draw.aacircle(self.surface, _MINE, self._at(target), 9, 2)
            for car in reversed(state.cars):
                self._draw_car(car, _colour(car, state), nicks.get(car.id, ""))
            self._draw_standings(track, state, nicks)
        pygame.display.flip()

    def _at(self, position: complex) -> tuple[float, float]:
        offset = (position - self._middle) * self._scale
        return _FIELD[0] / 2 + offset.real, _FIELD[1] / 2 + offset.imag

    def _lay_out(self, track: Track) -> None:
        xs, ys = [p.real for p in track.points], [p.imag for p in track.points]
        low, high = complex(min(xs), min(ys)), complex(max(xs), max(ys))
        size = high - low + complex(1.6, 1.6) * track.width
        self._track, self._middle = track, (low + high) / 2
        self._scale = min(_FIELD[0] / size.real, _FIELD[1] / size.imag)
        self._backdrop.fill(_GRASS)
        for colour, radius in ((_KERB, track.width / 2 + 3), (_ROAD, track.width / 2)):
            for index, end in enumerate(track.points):
                start = track.points[index - 1]
                side = (end - start) / abs(end - start) * radius * 1j
                corners = (start + side, end + side, end - side, start - side)
                pygame.draw.polygon(
                    self._backdrop, colour, [self._at(c) for c in corners]
                )
                pygame.draw.aacircle(
                    self._backdrop, colour, self._at(end), radius * self._scale
                )
        start, ahead = track.points[0], track.points[0] - track.points[-1]
        side = ahead / abs(ahead) * track.width / 2 * 1j
        pygame.draw.line(
            self._backdrop, _KERB, self._at(start + side), self._at(start - side), 6
        )

    def _draw_car(self, car: Car, colour: str, nick: str) -> None:
        x, y = self._at(car.position)
        corners = [corner * cmath.rect(1, car.heading) for corner in _CAR_SHAPE]
        pygame.draw.polygon(
            self.surface, colour, [(x + c.real, y + c.imag) for c in corners]
        )
        self._write(nick, 20, _TEXT, center=(x, y - 22))

    def _draw_standings(
        self, track: Track, state: State, nicks: Mapping[int, str]
    ) -> None:
        left, right = _FIELD[0] + 20, _FIELD[0] + _PANEL_WIDTH - 20
        lap = min(state.cars[0].laps + 1, track.laps)
        self._write(track.title[:16], 36, _TEXT, topleft=(left, 22))
        self._write(f"Lap {lap} of {track.laps}", 26, _DIM, topleft=(left, 58))
        for row, car in enumerate(sorted(state.cars, key=lambda car: car.place)):
            nick, y = nicks.get(car.id, "")[:14], 108 + 30 * row
            self._write(
                f"{car.place}. {nick}", 26, _colour(car, state), topleft=(left, y)
            )
            self._write(str(car.score), 26, _TEXT, topright=(right, y))
        if state.phase is not Phase.RACING:
            countdown = str(math.ceil(state.seconds))
            banner = "Finish" if state.phase is Phase.RESULTS else countdown
            self._write(banner, 96, _TEXT, center=(_FIELD[0] / 2, _FIELD[1] / 2))

    def _write(self, text: str, size: int, colour: str, **place: object) -> None:
        image = self._fonts[size].render(printable(text) + " ", True, colour)
        self.surface.blit(image, image.get_rect(**place))


def _colour(car: Car, state: State) -> str:
    return _MINE if car is state.cars[0] else _PAINT[car.id % len(_PAINT)]
