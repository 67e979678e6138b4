"""What only the owner of the whole process may do. All of it needs POSIX."""

import errno
import fcntl
import gc
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from twisted.application.service import MultiService
from twisted.logger import Logger

from gamelobby.errors import ConfigError
from gamelobby.tools import steady_clock

_log = Logger()

# How long a thread that hashes or saves may keep the reactor waiting.
_SWITCH_SECONDS = 0.0005


class Process(MultiService):
    """
    The root of the service tree under twistd.

    It locks the state folder, steadies the clock and takes SIGHUP, all until the
    process ends. A daemon inherits the lock across the fork.

    :param owner: The user that twistd will switch to, who must own a new folder.
    :ivar wall: Returns Unix time.
    :ivar on_hangup: Is called for SIGHUP, on the reactor's thread.
    """

    def __init__(self, reactor: Any, state_dir: Path, owner: int | None) -> None:
        MultiService.__init__(self)
        self.on_hangup: Callable[[], object] = lambda: None
        self._reactor = reactor
        _lock(state_dir, owner)
        self.wall = steady_clock(reactor)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def startService(self) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        MultiService.startService(self)
        # What start-up made stays for good, so no collection need pause to visit it.
        gc.freeze()
        signal.signal(signal.SIGHUP, self._hung_up)
        # tap.py holds the signal back during start-up. One that came is delivered now.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        self._reactor.callWhenRunning(_tell_systemd)

    def _hung_up(self, *_: object) -> None:
        self._reactor.callFromThread(lambda: self.running and self.on_hangup())


def _lock(folder: Path, owner: int | None) -> None:
    try:
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True)
            if owner is not None:
                os.chown(folder, owner, -1)
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        why = f"another server is using the state folder {folder}"
        raise ConfigError(why) from None
    except OSError as error:
        # A full or read-only disk is for the store to report, and to outlast.
        if error.errno not in (errno.EROFS, errno.ENOSPC, errno.EDQUOT):
            why = f"cannot use {folder} as the state folder: {error.strerror}"
            raise ConfigError(why) from None


def _tell_systemd() -> None:
    """Say that the server is ready, as sd_notify(3) describes, if systemd listens."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.sendto(b"READY=1", "\0" + path[1:] if path[0] == "@" else path)
        except OSError as error:
            _log.warn("Cannot tell systemd that the server is ready: {why}", why=error)
