"""What only the owner of the whole process may do. All of it needs POSIX."""

import errno
import fcntl
import gc
import os
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from twisted.application.service import MultiService
from twisted.internet.defer import Deferred
from twisted.logger import LogEvent, LogLevel, globalLogPublisher

from gamelobby.errors import ConfigError
from gamelobby.tools import steady_clock

# How long a thread that hashes or saves may keep the reactor waiting.
_SWITCH_SECONDS = 0.0005
# Twisted keeps only the last 200 events until its log starts. This leaves room for
# those that follow ours.
_SAFE_EARLY_EVENTS = 150


class Process(MultiService):
    """
    The root of the service tree under twistd.

    It locks the state folder, steadies the clock and takes SIGHUP, and it undoes all
    that once its children have stopped. A daemon inherits the lock across the fork.

    :param owner: The user that twistd will switch to, who must own a new folder.
    :ivar wall: Returns Unix time.
    :ivar on_hangup: Is called for SIGHUP, on the reactor's thread.
    """

    def __init__(self, reactor: Any, state_dir: Path, owner: int | None) -> None:
        MultiService.__init__(self)
        self.on_hangup: Callable[[], object] = lambda: None
        self._reactor = reactor
        self._undo = ExitStack()
        self._lock(state_dir, owner)
        self.wall = steady_clock(reactor)
        self._undo.callback(setattr, reactor, "seconds", self.wall)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def _lock(self, folder: Path, owner: int | None) -> None:
        try:
            if not folder.is_dir():
                folder.mkdir(mode=0o700, parents=True)
                if owner is not None:
                    os.chown(folder, owner, -1)
            descriptor = os.open(folder, os.O_RDONLY)
            self._undo.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            why = f"another server is using the state folder {folder}"
            raise ConfigError(why) from None
        except OSError as error:
            # A full or read-only disk is for the store to report, and to outlast.
            if error.errno not in (errno.EROFS, errno.ENOSPC, errno.EDQUOT):
                why = f"cannot use {folder} as the state folder: {error.strerror}"
                raise ConfigError(why) from None

    def release(self) -> None:
        """Undo what was done to the process."""
        self._undo.close()

    def startService(self) -> None:
        self._undo.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        MultiService.startService(self)
        # What start-up made stays for good, so no collection need pause to visit it.
        gc.freeze()
        previous = signal.signal(signal.SIGHUP, self._hung_up)
        self._undo.callback(signal.signal, signal.SIGHUP, previous)
        # tap.py holds the signal back during start-up. One that came is delivered now.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])

    def stopService(self) -> Deferred[Any]:
        stopped: Deferred[Any] = MultiService.stopService(self)
        return stopped.addCallback(lambda _: self.release())

    def _hung_up(self, *_: object) -> None:
        self._reactor.callFromThread(lambda: self.running and self.on_hangup())


@contextmanager
def keeping_warnings(reactor: Any) -> Iterator[None]:
    """If start-up logs more than Twisted keeps, log its warnings again later."""
    events: list[LogEvent] = []
    observer: Any = events.append
    globalLogPublisher.addObserver(observer)
    try:
        yield
    finally:
        globalLogPublisher.removeObserver(observer)
    for event in events if len(events) > _SAFE_EARLY_EVENTS else ():
        if event["log_level"] >= LogLevel.warn:
            reactor.callWhenRunning(globalLogPublisher, event)
