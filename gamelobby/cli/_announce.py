"""``announce``: keeping a game listed."""

from contextlib import suppress
from typing import Any

import click
from twisted.internet.task import deferLater

from gamelobby import ogc, torque
from gamelobby._guard import parse_interface
from gamelobby.cli._arguments import (
    BYTE,
    as_usage,
    encoded,
    encoding_option,
    list_options,
    require_one,
    seconds_option,
)
from gamelobby.cli._output import say, trouble_reporter
from gamelobby.cli._running import Interrupted, run
from gamelobby.net import Socket, resolve

_CHECK_SECONDS = 0.5
_U32 = click.IntRange(0, 2**32 - 1)


@click.command()
@click.argument("game")
@click.argument("name")
@list_options
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    required=True,
    help="The game's port. For Torque this command listens there, to answer for it.",
)
@click.option("--players", type=BYTE, default=0, help="How many are playing.")
@click.option(
    "--max-players", type=BYTE, default=16, show_default=True, help="The seats."
)
@click.option("--status", default="", help="OGC's status, or Torque's mission.")
@click.option(
    "--game-version", default="", help="For Torque, a number. OpenMBU's is 907."
)
@click.option(
    "--protocol",
    type=_U32,
    default=12,
    show_default=True,
    metavar="N",
    help="Torque: the game's network protocol. OpenMBU's is 14.",
)
@click.option(
    "--min-protocol",
    type=_U32,
    metavar="N",
    help="Torque: the oldest protocol that it accepts. By default, --protocol.",
)
@click.option("--tcp", is_flag=True, help="OGC: the game uses TCP.")
@click.option(
    "--interface",
    type=parse_interface,
    metavar="ADDR",
    help="The address to send from, and so to be listed under.",
)
@seconds_option("--interval", 60, "How often to say it again.")
@encoding_option
def announce(
    game: str,
    name: str,
    ogc_at: Socket | None,
    torque_at: Socket | None,
    port: int,
    status: str,
    game_version: str,
    protocol: int,
    min_protocol: int | None,
    tcp: bool,
    interface: str | None,
    interval: float,
    encoding: str,
    **counts: Any,
) -> None:
    """Keep a server of GAME listed as NAME, until interrupted."""
    require_one(ogc_at, torque_at)
    game, game_version = game.strip(), game_version.strip()
    if torque_at and tcp:
        raise click.UsageError("--tcp: a Torque master lists only UDP servers")
    if torque_at and game_version and not game_version.isdecimal():
        raise click.UsageError("--game-version: Torque's is a whole number")
    how: Any = {"interval": interval, "interface": interface or ""}

    async def on_ogc(reactor: Any, at: Socket) -> ogc.Announcement:
        address = await resolve(reactor, at[0], like=interface or "")
        listed = ogc.Game(
            game=encoded(game, encoding),
            netname=encoded(name, encoding),
            port=port,
            nettype=("TCP" if tcp else "UDP") + ("6" if ":" in address else "4"),
            version=encoded(game_version, encoding),
            status=encoded(status, encoding),
            **counts,
        )
        return await ogc.announce(reactor, *at, game=listed, **how)

    async def on_torque(reactor: Any, at: Socket) -> torque.Announcement:
        server = torque.Server(
            game_type=encoded(game, encoding),
            name=encoded(name, encoding),
            mission=encoded(status, encoding),
            version=int(game_version or 0),
            protocol=protocol,
            min_protocol=protocol if min_protocol is None else min_protocol,
            **counts,
        )
        return await torque.announce(reactor, *at, server=server, game_port=port, **how)

    async def main(reactor: Any) -> None:
        start: Any = on_ogc if ogc_at else on_torque
        with as_usage("announce that"):
            announcement = await start(reactor, ogc_at or torque_at)
        try:
            say("Announcing. Press Ctrl-C to stop.", err=True)
            report = trouble_reporter()
            while True:
                report(announcement.trouble)
                await deferLater(reactor, _CHECK_SECONDS)
        finally:
            await announcement.close()

    with suppress(Interrupted):
        run(main)
