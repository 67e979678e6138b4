"""A window for party.py. The arrow keys run, and a line that you type is sent."""

import argparse
import json
from collections import deque

import pygame
from twisted.internet.task import deferLater, react

from gamelobby import potato
from gamelobby.errors import GamelobbyError
from gamelobby.text import readable


class Window:
    def __init__(self):
        self.chat, self.typed = deque(["Type /ready to begin"], maxlen=8), ""
        self.size, self.open = 1, False

    def show(self):
        pygame.display.init()
        pygame.font.init()
        self.screen = pygame.display.set_mode((640, 400))
        self.font = pygame.font.Font(None, 24)
        self.open = True

    def on_level(self, level):
        self.size = int(level.read("size.txt"))

    def on_message(self, data):
        self.chat.append(data.decode(errors="replace"))

    def read_keys(self, player):
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                self.open = False
            elif event.type == pygame.TEXTINPUT:
                self.typed += event.text
            elif event.type == pygame.KEYDOWN and event.key == pygame.K_BACKSPACE:
                self.typed = self.typed[:-1]
            elif event.type == pygame.KEYDOWN and event.key == pygame.K_RETURN:
                player.send(self.typed.encode())
                self.typed = ""
        held = pygame.key.get_pressed()
        player.control(b"<" * held[pygame.K_LEFT] + b">" * held[pygame.K_RIGHT])

    def write(self, text, **place):
        image = self.font.render(readable(text) + " ", True, "white")
        self.screen.blit(image, image.get_rect(**place))

    def draw(self, player):
        self.screen.fill("#161a22")
        link = "reconnecting" if player.away else f"{(player.rtt or 0) * 1000:.0f} ms"
        self.write(f"Room {player.room}, {link}", topleft=(20, 16))
        if player.playing:
            state = json.loads(player.state)
            nicks = {**player.roster, player.id: player.nick}
            self.write(f"{state['left']} s", topright=(620, 16))
            for id, place in state["places"]:
                x = 60 + 520 * place / self.size
                colour = "tomato" if id == state["it"] else "skyblue"
                pygame.draw.circle(self.screen, colour, (x, 120), 12)
                self.write(nicks.get(id, ""), center=(x, 92))
        for row, line in enumerate([*self.chat, f"> {self.typed}_"]):
            self.write(line, topleft=(20, 176 + 24 * row))
        pygame.display.flip()


async def play(reactor, host, port, nick, password, room):
    window = Window()
    player = await potato.join(
        reactor,
        host,
        port,
        nick=nick,
        options={"password": password},
        room=potato.NEW_PRIVATE_ROOM if room == "new" else room,
        resume=60,
        on_level=window.on_level,
        on_message=window.on_message,
    )
    window.show()  # Until now, nothing would have answered its events.
    while window.open and not player.error:
        window.read_keys(player)
        window.draw(player)
        await deferLater(reactor, 1 / 60)
    await player.quit()
    await player.until_over()  # This raises if the server sent us away.


async def main(reactor):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("host")
    parser.add_argument("port", type=int)
    parser.add_argument("nick")
    parser.add_argument("--password", default="")
    parser.add_argument("--room", help="a room's code, or 'new' for a private room")
    try:
        await play(reactor, **vars(parser.parse_args()))
    except GamelobbyError as error:
        raise SystemExit(error) from None


if __name__ == "__main__":
    react(main)
