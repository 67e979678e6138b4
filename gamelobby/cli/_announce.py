"""``announce``: keeping a game listed."""

import os
from contextlib import suppress
from typing import Any

import click
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

from gamelobby import ogc, torque
from gamelobby.cli._arguments import (
    BYTE,
    Address,
    list_options,
    require_one,
    seconds_option,
)
from gamelobby.cli._output import say
from gamelobby.cli._running import Interrupted, run
from gamelobby.net._address import parse_host

_CHECK_SECONDS = 0.5


@click.command()
@click.argument("game", type=os.fsencode)
@click.argument("name", type=os.fsencode)
@list_options
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    required=True,
    help="The game's port. For Torque this command listens there, to answer for it.",
)
@click.option("--players", type=BYTE, default=0)
@click.option("--max-players", type=BYTE, default=16, show_default=True)
@click.option("--status", type=os.fsencode, default="", help="For Torque, the mission.")
@click.option("--game-version", default="", help="For Torque, a number.")
@click.option("--tcp", is_flag=True, help="OGC: the game uses TCP.")
@click.option(
    "--interface",
    type=parse_host,
    metavar="ADDR",
    help="The address to send from, and so to be listed under.",
)
@seconds_option("--interval", 60, "How often to say it again.")
def announce(
    game: bytes,
    name: bytes,
    ogc_at: Address | None,
    torque_at: Address | None,
    port: int,
    status: bytes,
    game_version: str,
    tcp: bool,
    interface: str | None,
    interval: float,
    **counts: Any,
) -> None:
    """Keep a server of GAME listed as NAME, until interrupted."""
    require_one(ogc_at, torque_at)
    if torque_at and game_version and not game_version.isdecimal():
        raise click.UsageError("--game-version: Torque's is a whole number")

    how: Any = {"interval": interval, "interface": interface or ""}

    async def start(reactor: Any) -> ogc.Announcement | torque.Announcement:
        if ogc_at:
            nettype = ("TCP" if tcp else "UDP") + ("6" if ":" in ogc_at[0] else "4")
            listed = ogc.Game(
                game=game,
                netname=name,
                port=port,
                nettype=nettype,
                version=os.fsencode(game_version),
                status=status,
                **counts,
            )
            return await ogc.announce(reactor, *ogc_at, game=listed, **how)
        assert torque_at is not None
        server = torque.Server(
            game_type=game,
            name=name,
            mission=status,
            version=int(game_version or 0),
            **counts,
        )
        return await torque.announce(
            reactor, *torque_at, server=server, game_port=port, **how
        )

    async def main(reactor: Any) -> None:
        try:
            announcement = await start(reactor)
        except ValueError as error:
            raise click.UsageError(f"cannot announce that: {error}") from None
        try:
            say("Announcing. Press Ctrl-C to stop.", err=True)
            while not (trouble := announcement._trouble()):
                await deferLater(reactor, _CHECK_SECONDS)
            say(f"gamelobby: {trouble}; still trying", err=True)
            await Deferred()
        finally:
            await announcement.close()

    with suppress(Interrupted):
        run(main)
