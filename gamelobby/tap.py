"""``twistd gamelobby``: options, to settings, to the service tree."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from twisted.application.service import IService
from twisted.internet.defer import Deferred
from twisted.python import usage

from gamelobby import _process
from gamelobby._assembly import GENERAL, Assembly, configuration, find_protocols
from gamelobby._text import printable
from gamelobby.errors import ConfigError
from gamelobby.web._admin import AdminSocket

__all__ = ["Options", "makeService"]


@contextmanager
def _one_line() -> Iterator[None]:
    # twistd buries a UsageError under its own help, or under a traceback.
    try:
        yield
    except ConfigError as error:
        raise SystemExit(printable(f"gamelobby: {error}")) from None


class Options(usage.Options):
    """The flags of every part. ``usage`` can neither group nor repeat them."""

    def __init__(self) -> None:
        usage.Options.__init__(self)
        self._protocols = find_protocols()
        self._config = configuration(self._protocols)

    def parseOptions(self, options: Sequence[str] | None = None) -> None:
        with _one_line():
            self._config.parse(options or ())

    def getUsage(self, width: int | None = None) -> str:
        return self._config.parser().format_help()


def makeService(options: Options) -> IService:
    """Everything that can fail is done here, before twistd forks."""
    from twisted.internet import reactor

    with _one_line():
        settings = options._config.load()
        state_dir = settings[GENERAL].state_dir.absolute()
        owner = options.parent.get("uid") if options.parent else None
        _process.claim_state_dir(state_dir, owner)
        _process.raise_file_limit()
        wall = _process.steady_clock(reactor)
        root = Assembly(
            reactor, wall, options._config, options._protocols, settings, state_dir
        )

    def hangup() -> None:
        # A bad file has been logged already.
        Deferred.fromCoroutine(root.reload()).addErrback(lambda f: f.trap(ConfigError))

    AdminSocket(reactor, state_dir, root.commands).setServiceParent(root)
    _process.Process(reactor, hangup).setServiceParent(root)
    return root
