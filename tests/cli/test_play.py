from collections import defaultdict

import pygame
from twisted.internet.defer import Deferred

from gamelobby.cli._play import race
from gamelobby.cli._screen import Screen
from gamelobby.levels import LevelCache


def test_the_arrow_keys_drive_the_car_on_screen(net, tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    keys = defaultdict(bool)
    monkeypatch.setattr(pygame.key, "get_pressed", lambda: keys)
    server, host, screen = net.serve(), net.host(), Screen()
    net.join(server, "\0rival\n")
    cache = LevelCache(host, tmp_path)
    game = Deferred.fromCoroutine(
        race(host, screen, server.address, 28080, nick="me", cache=cache)
    )

    def my_car():
        field = screen.surface.subsurface((0, 0, 900, 620))
        yellow = pygame.mask.from_threshold(field, "#ffd23f", (2, 2, 2))
        return yellow.connected_component().centroid()

    net.advance(2.5)
    x, y = my_car()
    keys[pygame.K_UP] = True
    net.advance(0.8)
    assert my_car()[0] > x + 50 and abs(my_car()[1] - y) < 15
    keys[pygame.K_LEFT] = True
    net.advance(0.5)
    assert my_car()[1] < y - 30
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    net.run(game)
    net.advance(0.1)
    assert server.registry.get(1).players == 1
    pygame.quit()
