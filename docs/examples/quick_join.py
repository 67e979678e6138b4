"""python quick_join.py HOST OGC_PORT GAME: join the busiest server that has a seat."""

import sys

from twisted.internet.task import react

from gamelobby import ogc, potato
from gamelobby.errors import Disconnected, GamelobbyError, Unreachable


async def quick_join(reactor, host, port, game, **options):
    """Return a player on one of the servers that an OGC list has for *game*."""
    servers = await ogc.list_games(reactor, host, port, game=game)
    with_seats = [each for each in servers if each.players < each.max_players]
    for server in sorted(with_seats, key=lambda each: each.players, reverse=True):
        try:
            return await potato.join(
                reactor, server.host, server.port, timeout=5, **options
            )
        except (Disconnected, Unreachable) as error:
            # A list is always a little behind: the server may be full or gone.
            print(f"{server.host}:{server.port}: {error}", file=sys.stderr)
    raise Unreachable("no listed server has a seat")


async def main(reactor, host, port, game):
    try:
        player = await quick_join(reactor, host, int(port), game.encode(), nick="Ada")
        await player.until_playing()
    except GamelobbyError as error:
        raise SystemExit(error) from None
    print(f"{player.nick} is playing in room {player.room}")
    await player.quit()


if __name__ == "__main__":
    react(main, sys.argv[1:])
