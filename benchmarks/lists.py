"""The lists, beside dpmaster."""

from benchmarks.harness import BURST, micro
from benchmarks.masters import OGC, DPMaster, Torque

# No host is asked anything, and none expires, while the client is busy elsewhere.
CALM = ["--torque-poll=9999", "--torque-expiry=9999", "--torque-no-port-check"]
# The store writes once a second, so a change is on the disk within this time.
WRITTEN_SECONDS = 1.2


def _cost(ours, base):
    return micro(ours) + (f", {ours / base:.2f}x {micro(base)}" if base else "")


def _masters(run, count):
    masters = {"ours": Torque(run, run.twistd(*CALM), count)}
    return masters | ({"dpmaster": DPMaster(run, count)} if run.dpmaster else {})


def against_dpmaster(run):
    for count, target in ((run.size(1000, 200), 1.5), (run.size(4000, 400), 3.25)):
        masters = _masters(run, count)
        costs = run.compare(**{n: (m.pid, m.full_lists) for n, m in masters.items()})
        result = micro(costs["ours"])
        if base := costs.get("dpmaster"):
            result += f", {base / costs['ours']:.2f}x the rate of {micro(base)}"
        yield f"Cached Torque list of {count}", result, f">= {target}x"

    work = {name: (m.pid, m.filtered_lists) for name, m in masters.items()}
    costs = run.compare(bursts=40, settle=WRITTEN_SECONDS, **work)
    result = _cost(costs["ours"], costs.get("dpmaster"))
    yield "A change and a new filter", result, "<= 2x"

    # A round visits each host once and then waits, so the store can merge no writes.
    hosts = OGC(run, run.twistd(), count)
    work = {name: (m.pid, m.reregister) for name, m in masters.items()}
    work["ogc"] = (hosts.pid, hosts.update)
    costs = run.compare(bursts=count // BURST, settle=WRITTEN_SECONDS, **work)
    hosts.check()
    base = costs.get("dpmaster")
    yield "Torque re-registration", _cost(costs["ours"], base), "<= 4x"
    yield "OGC update", _cost(costs["ogc"], base), "<= 3.5x"


def idle_watchers(run):
    count, watchers = run.size(4000, 400), run.size(1000, 100)
    alone, watched = (OGC(run, run.twistd(), count) for _ in range(2))
    for peer in range(watchers):
        watched.crowd.say(peer, b"LISTGAMES:Other %d" % (peer % 100))
    watched.update()
    assert watched.server.metric("ogc_watchers") == watchers
    costs = run.compare(
        settle=WRITTEN_SECONDS,
        alone=(alone.pid, alone.update),
        watched=(watched.pid, watched.update),
    )
    result = f"{micro(costs['watched'])} against {micro(costs['alone'])}"
    yield f"OGC update with {watchers} watchers of other games", result, "no difference"
