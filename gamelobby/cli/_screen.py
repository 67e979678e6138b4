"""The racer's window."""

import cmath
import functools
import math
import os
from collections.abc import Mapping

import pygame
from wcwidth import wcwidth

from gamelobby.cli._dashboard import Dashboard, results_table, stopwatch
from gamelobby.errors import GamelobbyError
from gamelobby.potato import Player
from gamelobby.potato.racer import COUNTDOWN_SECONDS, Car, Phase, Results, State, Track
from gamelobby.text import cut, readable

_FIELD = pygame.Rect(0, 0, 900, 620)
_PANEL = pygame.Rect(_FIELD.right, 0, 240, _FIELD.height)
_GRASS, _ROAD, _KERB, _DARK = "#3f7d4a", "#3b3f49", "#d9dde3", "#161a22"
_TEXT, _DIM, _MINE = "#f2f4f8", "#9aa3b5", "#ffd23f"
_PAINT = ("#ff6b6b", "#4dabf7", "#b197fc", "#38d9a9", "#ffa94d", "#f783ac", "#a9e34b")
_CAR_SHAPE = (13 + 4j, 13 - 4j, 6 - 7j, -11 - 7j, -11 + 7j, 6 + 7j)
_CAR_BOX = pygame.Rect(0, 0, 20, 20)
# Where the results' columns stand in their card, and by which corner.
_RESULT_COLUMNS = (
    (44, "topright"),
    (60, "topleft"),
    (320, "topright"),
    (410, "topright"),
    (520, "topright"),
    (606, "topright"),
)
# This is more text than any line has room for.
_MAX_TEXT_BYTES = 200
# pygame's own font has no Chinese, Japanese or Korean. Systems have one of these.
_WIDE_FONTS = "notosanscjksc,wenquanyimicrohei,microsoftyahei,arialunicodems"


class Screen:
    """The window: the track with its cars, and a panel beside it. It reads the keys."""

    def __init__(self) -> None:
        try:
            pygame.display.init()
            self.surface = pygame.display.set_mode(_FIELD.union(_PANEL).size)
        except pygame.error as error:
            raise GamelobbyError(f"cannot open a window: {error}") from None
        # Where there is no display, SDL opens a window that nobody can see.
        unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        if unseen and not os.environ.get("SDL_VIDEODRIVER"):
            raise GamelobbyError("cannot open a window: there is no display")
        pygame.display.set_caption("gamelobby")
        pygame.font.init()
        self._font = functools.cache(_font)
        self._image = functools.lru_cache(maxsize=512)(self._render)
        self._track: Track | None = None
        self._backdrop = pygame.Surface(_FIELD.size)
        self._scale, self._middle = 1.0, 0j

    def closed(self) -> bool:
        """Say whether the player has closed the window or pressed Escape."""
        return any(
            event.type == pygame.QUIT
            or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE)
            for event in pygame.event.get()
        )

    def pedals(self) -> tuple[int, int]:
        """Return the throttle and the steering."""
        down = pygame.key.get_pressed()
        throttle = down[pygame.K_UP] - down[pygame.K_DOWN]
        return throttle, down[pygame.K_RIGHT] - down[pygame.K_LEFT]

    def draw_connecting(self) -> None:
        """Draw one frame, before the server has answered."""
        self.surface.fill(_DARK)
        self._draw_banner("Connecting...", 48)
        pygame.display.flip()

    def draw(self, dashboard: Dashboard, player: Player) -> None:
        """Draw one frame."""
        track, state = dashboard.track, dashboard.state if player.playing else None
        self.surface.fill(_DARK)
        if track and state:
            nicks = {**player.roster, player.id: player.nick}
            self._draw_field(track, state, nicks)
            self._draw_laps(track, state, dashboard)
            self._draw_standings(state, nicks)
        self._draw_link(player)
        if player.away:
            self._draw_banner("Reconnecting...", 48)
        elif dashboard.results:
            self._draw_results(dashboard.results, player.id)
        elif not state:
            self._draw_banner("Loading...", 48)
        elif state.phase is Phase.RESULTS:
            self._draw_banner("Finish", 96)
        elif state.phase is Phase.COUNTDOWN and state.seconds > COUNTDOWN_SECONDS:
            self._draw_banner("Waiting for players", 48)
        elif state.phase is Phase.COUNTDOWN:
            self._draw_banner(str(math.ceil(state.seconds)), 96)
        pygame.display.flip()

    # The track and the cars.

    def _at(self, position: complex) -> tuple[float, float]:
        offset = (position - self._middle) * self._scale
        return _FIELD.centerx + offset.real, _FIELD.centery + offset.imag

    def _lay_out(self, track: Track) -> None:
        """Fit a new track to the window, and draw its road once."""
        xs, ys = [p.real for p in track.points], [p.imag for p in track.points]
        low, high = complex(min(xs), min(ys)), complex(max(xs), max(ys))
        size = high - low + complex(1.6, 1.6) * track.width
        self._track, self._middle = track, (low + high) / 2
        self._scale = min(_FIELD.width / size.real, _FIELD.height / size.imag)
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

    def _draw_field(self, track: Track, state: State, nicks: Mapping[int, str]) -> None:
        if track is not self._track:
            self._lay_out(track)
        self.surface.blit(self._backdrop)
        # The player's own car is the first. It is drawn last, to be on top.
        for car in reversed(state.cars):
            self._draw_car(car, _colour(car, state))
        self._draw_names(state, nicks)
        target = track.points[state.cars[0].checkpoint % len(track.points)]
        pygame.draw.aacircle(self.surface, _MINE, self._at(target), 9, 2)
        # A car can be driven out of the field, and must not cover the panel.
        self.surface.fill(_DARK, _PANEL)

    def _draw_car(self, car: Car, colour: str) -> None:
        x, y = self._at(car.position)
        corners = [corner * cmath.rect(1, car.heading) for corner in _CAR_SHAPE]
        outline = [(x + corner.real, y + corner.imag) for corner in corners]
        pygame.draw.polygon(self.surface, colour, outline)

    def _draw_names(self, state: State, nicks: Mapping[int, str]) -> None:
        """Put each name over its car, unless it would cover a car or a name."""
        taken = [_CAR_BOX.move_to(center=self._at(car.position)) for car in state.cars]
        for car in state.cars:
            name = self._image(nicks.get(car.id, ""), 20, _colour(car, state), 120)
            place = name.get_rect(center=self._at(car.position)).move(0, -24)
            if (tag := place.inflate(10, 4)).collidelist(taken) < 0:
                taken.append(tag)
                pygame.draw.rect(self.surface, _DARK, tag, border_radius=5)
                self.surface.blit(name, place)

    # The panel.

    def _draw_row(self, y: int, left: str, right: str, colour: str = _DIM) -> None:
        value = self._write(right, 26, _TEXT, topright=(_PANEL.right - 20, y))
        room = value.left - _PANEL.left - 28
        self._write(left, 26, colour, room, topleft=(_PANEL.left + 20, y))

    def _draw_laps(self, track: Track, state: State, dashboard: Dashboard) -> None:
        corner = (_PANEL.left + 20, 20)
        self._write(track.title, 36, _TEXT, _PANEL.width - 40, topleft=corner)
        lap = min(state.cars[0].laps + 1, dashboard.laps)
        self._draw_row(58, "Lap", f"{lap} of {dashboard.laps}")
        if times := dashboard.lap_times:
            self._draw_row(82, "Last", stopwatch(times[-1]))
            self._draw_row(106, "Best", stopwatch(min(times)))

    def _draw_standings(self, state: State, nicks: Mapping[int, str]) -> None:
        for row, car in enumerate(sorted(state.cars, key=lambda car: car.place)):
            driver = f"{car.place}. {readable(nicks.get(car.id, ''))}"
            self._draw_row(150 + 24 * row, driver, str(car.score), _colour(car, state))

    def _draw_link(self, player: Player) -> None:
        if player.room:
            self._draw_row(_PANEL.bottom - 62, "Room", player.room)
        if player.rtt is not None:
            self._draw_row(_PANEL.bottom - 38, "Ping", f"{player.rtt * 1000:.0f} ms")

    # What is shown over the field.

    def _draw_banner(self, text: str, size: int) -> None:
        image = self._image(text, size, _TEXT, _FIELD.width)
        place = image.get_rect(midtop=(_FIELD.centerx, 24))
        pygame.draw.rect(self.surface, _DARK, place.inflate(40, 20), border_radius=10)
        self.surface.blit(image, place)

    def _draw_results(self, results: Results, me: int) -> None:
        rows = results_table(results)
        card = pygame.Rect(0, 0, 630, 90 + 28 * len(rows)).move_to(center=_FIELD.center)
        pygame.draw.rect(self.surface, _DARK, card, border_radius=10)
        self._write("Results", 48, _TEXT, midtop=(card.centerx, card.top + 20))
        colours = [_MINE if each.id == me else _TEXT for each in results.places]
        for row, colour in enumerate([_DIM, *colours]):
            y = card.top + 72 + 28 * row
            for cell, (x, corner) in zip(rows[row], _RESULT_COLUMNS, strict=True):
                self._write(cell, 26, colour, 200, **{corner: (card.left + x, y)})

    # Text.

    def _write(
        self, text: str, size: int, colour: str, width: int = 140, /, **place: object
    ) -> pygame.Rect:
        image = self._image(text, size, colour, width)
        return self.surface.blit(image, image.get_rect(**place))

    def _render(self, text: str, size: int, colour: str, width: int) -> pygame.Surface:
        """Return a line of anyone's text, shortened to *width* pixels if need be."""
        raw = cut(readable(text).encode(), _MAX_TEXT_BYTES)
        text = raw.decode()
        font = self._font(size, wide=any(wcwidth(each) == 2 for each in text))
        while raw and font.size(text)[0] > width:
            raw = cut(raw, len(raw) - 1)
            text = raw.decode() + "\N{HORIZONTAL ELLIPSIS}"
        # SDL refuses text that has no width, such as a lone joiner.
        return font.render(text if font.size(text)[0] else " ", True, colour)


def _font(size: int, *, wide: bool) -> pygame.font.Font:
    if wide and (path := pygame.font.match_font(_WIDE_FONTS)):
        # pygame draws its own font at this share of the size that is asked for.
        return pygame.font.Font(path, round(size * 0.6875))
    return pygame.font.Font(None, size)


def _colour(car: Car, state: State) -> str:
    return _MINE if car is state.cars[0] else _PAINT[car.id % len(_PAINT)]
