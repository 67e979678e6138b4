import warnings
from collections import defaultdict

import pytest
from click.testing import CliRunner
from twisted.internet.defer import CancelledError, Deferred

from gamelobby.cli import _announce, _bots, _lists, _play
from gamelobby.cli._main import gamelobby
from gamelobby.cli._running import Interrupted

with warnings.catch_warnings():
    # The oldest pygame-ce that is allowed imports this deprecated module.
    warnings.filterwarnings("ignore", "pkg_resources")
    import pygame


@pytest.fixture
def command(net, monkeypatch, tmp_path):
    """Run a command on the simulated network, with Ctrl-C after so many seconds."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def command(*arguments, seconds=100, host=None):
        def run(main):
            reactor = host or net.host()
            task = Deferred.fromCoroutine(main(reactor))
            ctrl_c = reactor.callLater(seconds, task.cancel)
            try:
                return net.run(task, timeout=seconds + 1)
            except CancelledError:
                raise Interrupted from None
            finally:
                if ctrl_c.active():
                    ctrl_c.cancel()

        for module in (_announce, _bots, _lists, _play):
            monkeypatch.setattr(module, "run", run)
        return CliRunner().invoke(
            gamelobby, arguments, catch_exceptions=False, standalone_mode=False
        )

    return command


@pytest.fixture
def keys(monkeypatch):
    """Give pygame a display in memory, and return the keys that are held down."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    held = defaultdict(bool)
    monkeypatch.setattr(pygame.key, "get_pressed", lambda: held)
    yield held
    pygame.quit()


@pytest.fixture
def written(monkeypatch):
    """Return the texts that pygame has been asked to draw, as they are added to."""
    texts = []

    class Font(pygame.font.Font):
        def render(self, text, *arguments):
            texts.append(text.strip())
            return super().render(text, *arguments)

    monkeypatch.setattr(pygame.font, "Font", Font)
    return texts
