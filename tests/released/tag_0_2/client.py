"""python client.py HOST PORT: run to the right for a second."""

import sys

from twisted.internet.task import deferLater, react

from gamelobby import potato


async def main(reactor, host, port):
    player = await potato.join(reactor, host, int(port), nick="runner")
    await player.until_playing()
    player.control(b">")
    await deferLater(reactor, 1)
    print(player.level.name, player.state.rstrip(b"\0").decode())
    await player.quit()


react(main, sys.argv[1:])
