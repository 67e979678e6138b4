"""The tickets with which ``play`` gets its seat back after a crash."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from gamelobby.net import Socket


@contextmanager
def ticket_file(cache: Path, server: Socket, nick: str) -> Iterator[Path | None]:
    """
    Yield the file for a nick's ticket at a server. Leaving cleanly deletes it.

    There is none while another window has it, since that would lose its seat.
    """
    name = hashlib.sha256(repr((server, nick)).encode()).hexdigest()
    path = cache / "tickets" / name
    with ExitStack() as stack:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(f"{path}.lock", blocking=False))
            path.touch()
        except OSError:  # This includes filelock's Timeout.
            is_ours = False
        else:
            is_ours = True
        yield path if is_ours else None
        if is_ours:
            path.unlink(missing_ok=True)
