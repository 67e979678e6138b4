"""Finding connections and requests that only the garbage collector would free."""

import gc
from contextlib import contextmanager

from twisted.web.http import HTTPChannel, Request


def _alive():
    return {id(x): x for x in gc.get_objects() if isinstance(x, HTTPChannel | Request)}


@contextmanager
def leaving_no_cycles():
    before = _alive()
    gc.disable()
    try:
        yield
        assert [each for key, each in _alive().items() if key not in before] == []
    finally:
        gc.enable()
