"""What only the owner of the whole process may do."""

import errno
import fcntl
import gc
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from twisted.application.service import Service

from gamelobby.errors import ConfigError
from gamelobby.net._timing import Periodic

# Often enough that no flood piles up much for one collection to visit.
_COLLECT_SECONDS = 0.2
# A collection that takes longer than this would soon delay ticks.
_SLOW_COLLECTION = 0.0005
_THAW_SECONDS = 86400


def steady_clock(reactor: Any) -> Callable[[], float]:
    """
    Make the reactor's time monotonic, and return its own clock for Unix time.

    Twisted keeps its timers by the wall clock. If that were set back an hour,
    the game would stand still for an hour; if forward, every listing would go.
    """
    wall: Callable[[], float] = reactor.seconds
    start, monotonic = wall() - time.monotonic(), time.monotonic
    reactor.seconds = lambda: start + monotonic()
    return wall


def claim_state_dir(folder: Path, owner: int | None) -> None:
    """
    Make the folder, and lock it for as long as this process or its daemon lives.

    A full or read-only disk is not an error here: the store reports it.
    """
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True)
            if owner is not None:
                os.chown(folder, owner, -1)
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ConfigError(
            f"another server is using the state folder {folder}"
        ) from None
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.ENOSPC, errno.EDQUOT):
            raise ConfigError(
                f"cannot use {folder} as the state folder: {error.strerror}"
            ) from None


def raise_file_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class Process(Service):
    """
    Takes SIGHUP, and keeps the interpreter's own pauses short.

    Left alone, the garbage collector visits every listing at once. So it is run
    often, and once it is slow its survivors are frozen out of later runs. They
    are still freed when dropped, unless in a cycle; a daily thaw collects those.
    """

    def __init__(self, reactor: Any, on_hangup: Callable[[], object]) -> None:
        self._reactor = reactor
        self._on_hangup = on_hangup
        self._thaw = Periodic(reactor, _THAW_SECONDS, gc.unfreeze)
        self._collector = Periodic(reactor, _COLLECT_SECONDS, _collect)

    def startService(self) -> None:
        Service.startService(self)
        signal.signal(
            signal.SIGHUP, lambda *_: self._reactor.callFromThread(self._on_hangup)
        )
        # How long a thread that hashes or saves may keep the reactor waiting.
        sys.setswitchinterval(0.0005)
        gc.disable()
        self._collector.start(now=True)
        self._thaw.start()

    def stopService(self) -> None:
        Service.stopService(self)
        gc.enable()
        self._collector.stop()
        self._thaw.stop()


def _collect() -> None:
    began = time.thread_time()
    gc.collect()
    if time.thread_time() - began > _SLOW_COLLECTION:
        gc.freeze()
