"""``list`` and ``query``."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click
from twisted.internet.defer import DeferredSemaphore, FirstError, gatherResults
from twisted.internet.task import deferLater

from gamelobby import ogc, torque
from gamelobby.cli._arguments import (
    BYTE,
    Address,
    endpoint,
    json_option,
    list_options,
    require_one,
    seconds_option,
)
from gamelobby.cli._output import plain, print_json, print_table, say
from gamelobby.cli._running import Interrupted, run
from gamelobby.errors import GamelobbyError
from gamelobby.net._address import join_host_port
from gamelobby.torque._messages import DEFAULT_GAME_PORT

Row = dict[str, Any]

_COLUMNS = ("id", "address", "game", "name", "version", "players", "status")
_DETAIL_QUERIES_AT_ONCE = 100
_OGC_WATCH_SECONDS = 0.1
_TORQUE_WATCH_SECONDS = 5


def _ogc_row(entry: ogc.Entry) -> Row:
    row = plain(entry)
    row["name"] = row.pop("netname")
    return row


def _torque_row(address: Address, server: torque.Server | None) -> Row:
    row: Row = {"host": address[0], "port": address[1]}
    if server:
        row |= plain(server)
        del row["regions"], row["player_ids"]  # Only a master is told these.
    return row


def _cells(row: Row) -> Row:
    cells = {"game": row.get("game_type"), "status": row.get("mission"), **row}
    cells["address"] = join_host_port(row["host"], row["port"])
    if "players" in row:
        cells["players"] = f"{row['players']}/{row['max_players']}"
    return {name: cells[name] for name in _COLUMNS if cells.get(name) is not None}


def _show(rows: list[Row], as_json: bool) -> None:
    if as_json:
        print_json({"games": rows})
    elif rows:
        cells = [_cells(row) for row in rows]
        names = [name for name in _COLUMNS if any(name in row for row in cells)]
        body = [[row.get(name, "") for name in names] for row in cells]
        print_table([[name.upper() for name in names], *body])
    else:
        say("No games.", err=True)


def _show_changes(before: list[Row], after: list[Row], as_json: bool) -> None:
    if as_json:
        _show(after, as_json)
        return
    old, new = (
        {r.get("id") or (r["host"], r["port"]): r for r in rows}
        for rows in (before, after)
    )
    for key, row in (old | new).items():
        if old.get(key) != new.get(key):
            mark = "+" if key not in old else "-" if key not in new else "~"
            say("  ".join([mark, *map(str, _cells(row).values())]))


async def _details(reactor: Any, address: Address) -> torque.Server | None:
    with suppress(GamelobbyError):
        return await torque.query_server(reactor, *address, timeout=1.5)
    return None


@click.command("list")
@click.argument("game", required=False)
@list_options
@click.option("--watch", is_flag=True, help="Go on printing changes.")
@json_option
@click.option("--details", is_flag=True, help="Torque: ask each server about itself.")
@click.option("--mission-type", default="any", help="Torque: only this mission type.")
@click.option("--min-players", type=BYTE, default=0, help="Torque: at least this many.")
@click.option(
    "--max-players", type=BYTE, default=255, help="Torque: at most this many."
)
@click.option("--dedicated", is_flag=True, help="Torque: only dedicated servers.")
@click.option("--no-password", is_flag=True, help="Torque: only open servers.")
@seconds_option("--timeout", 6, "Torque: how long to wait for an answer.")
def list_(
    game: str | None,
    ogc_at: Address | None,
    torque_at: Address | None,
    watch: bool,
    as_json: bool,
    details: bool,
    mission_type: str,
    timeout: float,
    **limits: Any,
) -> None:
    """Show the servers of GAME, or of every game."""
    require_one(ogc_at, torque_at)
    name = os.fsencode(game) if game else None
    filter = torque.Filter(
        game_type=name or b"any", mission_type=os.fsencode(mission_type), **limits
    )
    if ogc_at and filter != torque.Filter(game_type=filter.game_type):
        raise click.UsageError("OGC can filter by game only")

    async def follow(reactor: Any, read: Callable[[], Any], interval: float) -> None:
        rows = await read()
        _show(rows, as_json)
        while watch:
            await deferLater(reactor, interval)
            before, rows = rows, await read()
            if rows != before:
                _show_changes(before, rows, as_json)

    async def from_ogc(reactor: Any) -> None:
        assert ogc_at is not None
        rows: dict[int, Row] = {}
        refused = False

        def changed(before: ogc.Entry | None, after: ogc.Entry | None) -> None:
            if after:
                rows[after.id] = _ogc_row(after)
            elif before:
                del rows[before.id]

        async def read() -> list[Row]:
            nonlocal refused
            if watching._socket.refused and not refused:
                say(f"gamelobby: {watching._socket.silence()}; still trying", err=True)
            refused = watching._socket.refused
            return [rows[id] for id in sorted(rows)]

        watching = await ogc.watch(reactor, *ogc_at, game=name, on_change=changed)
        try:
            await watching.settled()
            await follow(reactor, read, _OGC_WATCH_SECONDS)
        finally:
            await watching.close()

    async def from_torque(reactor: Any) -> None:
        async def read() -> list[Row]:
            assert torque_at is not None
            found = await torque.query_master(
                reactor, *torque_at, filter=filter, timeout=timeout
            )
            servers: list[Any] = [None] * len(found)
            if details:
                turns = DeferredSemaphore(_DETAIL_QUERIES_AT_ONCE)
                asking = [turns.run(_details, reactor, address) for address in found]
                try:
                    servers = await gatherResults(asking, consumeErrors=True)
                except FirstError as first:
                    first.subFailure.raiseException()
            return list(map(_torque_row, found, servers))

        await follow(reactor, read, _TORQUE_WATCH_SECONDS)

    # A signal is how a watch is meant to end.
    with suppress(*([Interrupted] if watch else [])):
        run(from_ogc if ogc_at else from_torque)


@click.command()
@click.argument("server", type=endpoint(DEFAULT_GAME_PORT), metavar="HOST[:PORT]")
@json_option
@seconds_option("--timeout", 4, "How long to wait for an answer.")
def query(server: Address, as_json: bool, timeout: float) -> None:
    """Ask a Torque game server about itself."""
    found = run(lambda reactor: torque.query_server(reactor, *server, timeout=timeout))
    row = _torque_row(server, found)
    if as_json:
        print_json(row)
    else:
        print_table([(name.replace("_", " "), value) for name, value in row.items()])
