from types import SimpleNamespace

from twisted.internet.defer import Deferred

from gamelobby._service._reloading import Reloader
from gamelobby._service._sections import configuration


def test_a_thousand_requests_during_a_reload_cause_one_more():
    scans = []

    def refresh():
        scans.append(Deferred())
        return scans[-1]

    config = configuration({})
    config.parse([])
    levels = SimpleNamespace(refresh=refresh, troubles=list)
    reloader = Reloader(config, config.load(), levels)
    for _ in range(1000):
        reloader.request()
    for scan in scans:
        scan.callback(None)
    assert len(scans) == 2
