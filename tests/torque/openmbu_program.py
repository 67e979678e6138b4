"""
The model of OpenMBU as a program, for a network namespace.

    python -m tests.torque.openmbu_program host|click|code MASTER_ADDRESS MASTER_PORT
"""

import sys

from twisted.internet.task import deferLater, react

from tests.torque.openmbu import Game

CHUNKS = [bytes([n]) * 1280 for n in range(32)]


async def play(reactor, role, address, port):
    async def until(condition, retry=lambda: None):
        for _ in range(240):
            if condition():
                return
            retry()
            await deferLater(reactor, 0.25)
        raise TimeoutError

    game = Game(reactor, (address, int(port)), 28000 if role == "host" else 0)
    if role == "host":
        game.host(b"424242")
        await until(lambda: len(game.files) == 2 * len(CHUNKS))
        print(f"{game.joins} players sent their files", flush=True)
        return
    if role == "click":
        await until(lambda: game.shown, game.browse)
        game.click(game.shown[0])
    else:
        game.enter_code(b"424242")
    await until(lambda: game.outcome)
    game.send_file(game.server, CHUNKS)
    print(f"{game.outcome} to {game.server[0]}", flush=True)


if __name__ == "__main__":
    react(play, sys.argv[1:])
