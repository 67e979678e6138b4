"""python bot.py HOST PORT: chase the coin for ten seconds."""

import sys

from twisted.internet.task import deferLater, react

from gamelobby import potato


async def main(reactor, host, port):
    player = await potato.join(reactor, host, int(port), nick="Bot")
    for _ in range(200):
        await player.until_playing()
        x, y = player.state["coin"]
        me = next(each for each in player.state["runners"] if each["id"] == player.id)
        across = "ArrowRight" if x > me["x"] else "ArrowLeft"
        player.control([across, "ArrowDown" if y > me["y"] else "ArrowUp"])
        await deferLater(reactor, 0.05)
    await player.quit()


if __name__ == "__main__":
    react(main, sys.argv[1:])
