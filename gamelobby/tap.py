"""
``twistd gamelobby``: options, to settings, to the service tree.

The server's modules take a second to import, so that waits until SIGHUP can no longer
kill the process.
"""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from twisted.application.service import IService
from twisted.python import usage

from gamelobby.errors import ConfigError
from gamelobby.text import printable

__all__ = ["Options", "makeService"]


@contextmanager
def _one_line() -> Iterator[None]:
    # twistd buries a UsageError under its own help, or under a traceback.
    try:
        yield
    except ConfigError as error:
        raise SystemExit(printable(f"gamelobby: {error}")) from None


class Options(usage.Options):
    """The flags of every part. ``usage`` itself can neither group nor repeat them."""

    def parseOptions(self, options: Sequence[str] | None = None) -> None:
        if self.parent is not None and os.name == "posix":
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        from gamelobby._service import configuration, find_protocols

        self.protocols = find_protocols()
        self.config = configuration(self.protocols)
        with _one_line():
            self.config.parse(options or ())

    def getUsage(self, width: int | None = None) -> str:
        return self.config.help()


def makeService(options: Options) -> IService:
    """Return the whole server. All that can fail is done here, before twistd forks."""
    try:
        from gamelobby._service.process import Process
    except ModuleNotFoundError as error:
        why = f"the server needs a POSIX system, and this one has no {error.name}"
        raise SystemExit(f"gamelobby: {why}") from None
    from twisted.internet import reactor

    from gamelobby._service import GENERAL, Assembly

    with _one_line():
        settings = options.config.load()
        folder = settings[GENERAL].state_dir.absolute()
        twistd: Any = options.parent or {}
        root = Process(reactor, folder, twistd.get("uid"))
        server = Assembly(
            reactor,
            root.wall,
            options.config,
            options.protocols,
            settings,
            folder,
            log_file=twistd.get("logfile"),
        )
        server.operations.own_process()
    server.setServiceParent(root)
    root.on_hangup = server.reloader.request
    return root
