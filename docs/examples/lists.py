"""python lists.py HOST OGC_PORT TORQUE_PORT: list a game twice, and find it."""

import sys

from twisted.internet.task import react

from gamelobby import ogc, torque


async def main(reactor, host, ogc_port, torque_port):
    ogc_at, torque_at = (host, int(ogc_port)), (host, int(torque_port))

    game = ogc.Game(game=b"Tetris", netname=b"Friday", port=5000, max_players=2)
    on_ogc = await ogc.announce(reactor, *ogc_at, game=game)
    server = torque.Server(game_type=b"Tribes", name=b"Saturday", max_players=32)
    on_torque = await torque.announce(reactor, *torque_at, server=server)

    for entry in await ogc.list_games(reactor, *ogc_at, game=b"Tetris"):
        print(entry.netname)
    wanted = torque.Filter(game_type=b"Tribes", no_password=True)
    for address in await torque.query_master(reactor, *torque_at, filter=wanted):
        print((await torque.query_server(reactor, *address)).name)

    await on_ogc.close()
    await on_torque.close()


react(main, sys.argv[1:])
