"""``list`` and ``query``: reading a list, and asking a game about itself."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Any

import attrs
import click
from twisted.internet.defer import Deferred, FirstError, gatherResults
from twisted.internet.task import deferLater

from gamelobby import ogc, torque
from gamelobby.cli._arguments import (
    BYTE,
    encoded,
    encoding_option,
    endpoint,
    json_option,
    list_options,
    require_one,
    seconds_option,
)
from gamelobby.cli._output import print_json, print_table, say, trouble_reporter
from gamelobby.cli._running import Interrupted, run
from gamelobby.errors import GamelobbyError, Unreachable
from gamelobby.net import Scope, Socket, join_host_port, resolve, scope_of
from gamelobby.text import display, readable
from gamelobby.torque import DEFAULT_GAME_PORT

# One game, with the keys that --json prints.
Row = dict[str, Any]

_COLUMNS = ("id", "address", "game", "name", "version", "players", "status")
_DETAIL_QUERIES_AT_ONCE = 100
_DETAIL_SECONDS = 1.5
# However long a list is, its servers are asked for no longer than this.
_ALL_DETAILS_SECONDS = 60
_OGC_WATCH_SECONDS = 0.5
_TORQUE_WATCH_SECONDS = 5


def _row(value: Any, encoding: str) -> Row:
    """Return an attrs value's fields, with its bytes as text."""
    return {
        name: display(field, encoding) if isinstance(field, bytes) else field
        for name, field in attrs.asdict(value).items()
    }


def _ogc_row(entry: ogc.Entry, encoding: str) -> Row:
    row = _row(entry, encoding)
    row["name"] = row.pop("netname")
    return row


def _torque_row(address: Socket, server: torque.Server | None, encoding: str) -> Row:
    row: Row = {"host": address[0], "port": address[1]}
    if server:
        row |= _row(server, encoding)
        del row["regions"], row["player_ids"]  # Only a master is told these.
    return row


def _cells(row: Row) -> Row:
    """Return what a table shows of a game, by column."""
    cells = {"game": row.get("game_type"), "status": row.get("mission"), **row}
    cells["address"] = join_host_port(row["host"], row["port"])
    if "players" in row:
        cells["players"] = f"{row['players']}/{row['max_players']}"
    return {name: cells[name] for name in _COLUMNS if cells.get(name) is not None}


class _Printer:
    """Prints a list whole the first time, and after that prints what has changed."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._shown: dict[object, Row] | None = None

    def show(self, rows: list[Row]) -> None:
        old = self._shown
        new = self._shown = {r.get("id") or (r["host"], r["port"]): r for r in rows}
        if old == new:
            return
        if self._as_json:
            print_json({"games": rows})
        elif old is not None:
            for key, row in (old | new).items():
                if old.get(key) != new.get(key):
                    mark = "+" if key not in old else "-" if key not in new else "~"
                    cells = (readable(str(cell)) for cell in _cells(row).values())
                    say("  ".join([mark, *cells]))
        elif rows:
            table = [_cells(row) for row in rows]
            names = [name for name in _COLUMNS if any(name in row for row in table)]
            body = [[row.get(name, "") for name in names] for row in table]
            print_table([[name.upper() for name in names], *body])
        else:
            say("No games.", err=True)


async def _list_ogc(
    reactor: Any,
    at: Socket,
    game: bytes | None,
    printer: _Printer,
    *,
    watch: bool,
    encoding: str,
) -> None:
    watching, report = await ogc.watch(reactor, *at, game=game), trouble_reporter()
    try:
        await watching.settled()
        while True:
            entries = sorted(watching.games.items())
            printer.show([_ogc_row(entry, encoding) for _, entry in entries])
            if not watch:
                return
            await deferLater(reactor, _OGC_WATCH_SECONDS)
            report(watching.trouble)
    finally:
        await watching.close()


async def _list_torque(
    reactor: Any,
    at: Socket,
    filter: torque.Filter,
    printer: _Printer,
    *,
    watch: bool,
    encoding: str,
    details: bool,
    timeout: float,
) -> None:
    servers: dict[Socket, torque.Server | None] = {}

    async def show() -> None:
        nonlocal servers
        found = await torque.query_master(reactor, *at, filter=filter, timeout=timeout)
        servers = {address: servers.get(address) for address in found}
        if details:
            master = scope_of(await resolve(reactor, at[0]))
            servers |= await _ask_each(reactor, servers, master)
        printer.show([_torque_row(*each, encoding) for each in servers.items()])

    await show()
    report = trouble_reporter()
    while watch:
        await deferLater(reactor, _TORQUE_WATCH_SECONDS)
        try:
            await show()
        except Unreachable as trouble:
            report(trouble)


def _may_be_asked(server: Socket, master: Scope) -> bool:
    """Say whether an entry is one machine, and no nearer to us than its master."""
    address = ip_address(server[0])
    address = getattr(address, "ipv4_mapped", None) or address
    is_odd = address.is_unspecified or address.is_multicast or not server[1]
    return not is_odd and scope_of(str(address)) >= master


async def _ask_each(
    reactor: Any, known: dict[Socket, torque.Server | None], master: Scope
) -> dict[Socket, torque.Server | None]:
    """
    Ask Torque servers about themselves. *known* is what each said last time.

    :param master: The master's scope. It must not aim our queries at our own network.
    """
    answers: dict[Socket, torque.Server | None] = {}
    waiting = (address for address in known if _may_be_asked(address, master))
    end = reactor.seconds() + _ALL_DETAILS_SECONDS

    async def ask(address: Socket) -> torque.Server | None:
        try:
            now = await torque.query_server(reactor, *address, timeout=_DETAIL_SECONDS)
        except GamelobbyError:
            return None
        if (last := known[address]) and _ignored_the_ping(now):
            return attrs.evolve(
                now,
                name=last.name,
                version=last.version,
                protocol=last.protocol,
                min_protocol=last.min_protocol,
            )
        return now

    async def ask_in_turn() -> None:
        while reactor.seconds() < end and (address := next(waiting, None)):
            answers[address] = await ask(address)

    asking = [
        Deferred.fromCoroutine(ask_in_turn()) for _ in range(_DETAIL_QUERIES_AT_ONCE)
    ]
    try:
        await gatherResults(asking, consumeErrors=True)
    except FirstError as first:
        first.subFailure.raiseException()
    if left := sum(1 for _ in waiting):
        say(f"gamelobby: there was no time to ask the last {left} servers", err=True)
    return answers


def _lines(name: str, value: object) -> list[tuple[str, str]]:
    """Return a field's rows for ``query``. Games lay out scores in lines and tabs."""
    first, *rest = str(value).expandtabs().splitlines() or [""]
    return [(name.replace("_", " "), first), *(("", line) for line in rest)]


def _ignored_the_ping(server: torque.Server) -> bool:
    return not server.protocol and not server.name


@click.command("list")
@click.argument("game", default="")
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
@encoding_option
def list_(
    game: str,
    ogc_at: Socket | None,
    torque_at: Socket | None,
    watch: bool,
    as_json: bool,
    details: bool,
    mission_type: str,
    timeout: float,
    encoding: str,
    **limits: Any,
) -> None:
    """Show the servers of GAME, or of every game."""
    require_one(ogc_at, torque_at)
    name, printer = encoded(game.strip(), encoding) or None, _Printer(as_json)
    filter = torque.Filter(
        game_type=name or b"any",
        mission_type=encoded(mission_type.strip(), encoding),
        **limits,
    )
    if ogc_at and filter != torque.Filter(game_type=filter.game_type):
        raise click.UsageError("OGC can filter by game only")
    how: Any = {"watch": watch, "encoding": encoding}
    # A signal is how a watch is meant to end.
    with suppress(*([Interrupted] if watch else [])):
        if ogc_at:
            run(lambda reactor: _list_ogc(reactor, ogc_at, name, printer, **how))
        elif torque_at:
            how |= {"details": details, "timeout": timeout}
            run(lambda r: _list_torque(r, torque_at, filter, printer, **how))


@click.command()
@click.argument("server", type=endpoint(DEFAULT_GAME_PORT), metavar="HOST[:PORT]")
@json_option
@seconds_option("--timeout", 4, "How long to wait for an answer.")
@encoding_option
def query(server: Socket, as_json: bool, timeout: float, encoding: str) -> None:
    """Ask a Torque game server about itself."""
    found = run(lambda reactor: torque.query_server(reactor, *server, timeout=timeout))
    row = _torque_row(server, found, encoding)
    if as_json:
        print_json(row)
    else:
        print_table([line for field in row.items() for line in _lines(*field)])
    if _ignored_the_ping(found):
        why = "it ignores pings, as a full OpenMBU game or a single-player game does"
        say(f"gamelobby: its name and version are unknown: {why}", err=True)
