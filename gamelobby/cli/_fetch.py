"""``fetch`` and ``why``: the commands that speak HTTP."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from gamelobby._guard import join_host_port, split_host_port
from gamelobby.cli._arguments import cache_option, json_option
from gamelobby.cli._output import print_json, progress_bar, say
from gamelobby.cli._running import run
from gamelobby.errors import GamelobbyError, LevelError, Unreachable
from gamelobby.levels import LevelCache, level_url
from gamelobby.potato import DEFAULT_PORT

_MAX_DIAGNOSIS_BYTES = 2**20


def _url(text: str) -> str:
    if "://" not in text:
        server, slash, path = text.partition("/")
        address = join_host_port(*split_host_port(server, DEFAULT_PORT))
        return f"http://{address}{slash}{path}"
    if urlsplit(text).port == 0:  # A port that is out of range raises here.
        raise ValueError("there is no port 0")
    return text


@click.command()
@click.argument("url", type=_url, metavar="URL|HOST[:PORT]")
@click.argument("name", required=False)
@cache_option
@click.option("--sha256", metavar="HEX", help="The hash that the archive must have.")
@click.option("-o", "--output", metavar="PATH", help="Also copy it here.")
@json_option
def fetch(
    url: str,
    name: str | None,
    cache: Path | None,
    sha256: str | None,
    output: str | None,
    as_json: bool,
) -> None:
    """Get a level, by its URL or by a server and NAME, and print where it is."""
    if output == "":
        raise click.UsageError("--output is empty")
    if name is not None:
        folder = url.rstrip("/").removesuffix("/levels") + "/levels"
        url = level_url(folder, re.sub(r"(?i)\.zip$", "", name))
    elif not urlsplit(url).path.strip("/"):
        raise click.UsageError("give the level's NAME, or its whole URL")
    with progress_bar() as progress:
        level = run(
            lambda r: LevelCache(r, cache).fetch(url, sha256=sha256, progress=progress)
        )
    assert level.path is not None
    path = _copy(level.path, output, level.name) if output else level.path
    if as_json:
        facts = {"name": level.name, "sha256": level.sha256, "size": level.size}
        print_json({**facts, "path": str(path)})
    else:
        say(str(path))


def _copy(archive: Path, output: str, name: str) -> Path:
    into = output.endswith(("/", os.sep)) or os.path.isdir(output)
    path = Path(output, f"{name}.zip") if into else Path(output)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = shutil.copyfile(archive, path.with_name(f".{path.name}.part"))
        return partial.replace(path)
    except OSError as error:
        raise LevelError(f"cannot write {path}: {error.strerror}") from None


@click.command()
@click.argument("url", type=_url)
@json_option
def why(url: str, as_json: bool) -> None:
    """Ask the list at URL why this machine's games are listed or not."""
    # This and the HTTP client are slow to import, which other commands are spared.
    from gamelobby._admin import diagnosis_text

    url = url.rstrip("/").removesuffix("/why").removesuffix("/api") + "/api/why"
    body = run(lambda reactor: _ask(reactor, url))
    try:
        diagnosis = json.loads(body)
        text = diagnosis_text(diagnosis)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise GamelobbyError(f"{url} did not answer with a diagnosis") from None
    if as_json:
        print_json(diagnosis)
    else:
        click.echo(text)


async def _ask(reactor: Any, url: str) -> str:
    from gamelobby._http import RequestFailed, request

    try:
        with await request(reactor, "GET", url) as response:
            if response.code == 200:
                return await response.text(_MAX_DIAGNOSIS_BYTES)
    except RequestFailed as cause:
        raise Unreachable(f"cannot fetch {url}: {cause}") from None
    raise GamelobbyError(f"{url} answered {response.code}, not with a diagnosis")
