"""The lists, beside dpmaster."""

from benchmarks.harness import micro
from benchmarks.masters import OGC, DPMaster, Torque

GUARDS = {
    "trusted": [],
    "guarded": [
        "--trust=none",
        *(f"--list-{limit}={10**12}" for limit in ("burst", "rate", "total-rate")),
    ],
}
# No polls or expiry while the client is busy with another server.
CALM = ["--torque-poll=9999", "--torque-expiry=9999"]


def _rows(work, costs, target, faster=False):
    base = costs.pop("dpmaster", None)
    for name, cost in costs.items():
        result = micro(cost)
        if base:
            ratio = (
                f"{base / cost:.2f}x the rate"
                if faster
                else f"{cost / base:.2f}x the cost"
            )
            result += f", {ratio} of {micro(base)}"
        yield f"{work}, {name}", result, target if "trusted" in name else ""


def _masters(run, count):
    masters = {n: Torque(run, run.twistd(*CALM, *x), count) for n, x in GUARDS.items()}
    return masters | ({"dpmaster": DPMaster(run, count)} if run.dpmaster else {})


def against_dpmaster(run):
    for count, target in (
        (run.size(1000, 200), ">= 1.5x"),
        (run.size(4000, 400), ">= 3x"),
    ):
        masters = _masters(run, count)
        costs = run.compare(**{n: (m.pid, m.full_lists) for n, m in masters.items()})
        yield from _rows(f"Full Torque list of {count}", costs, target, faster=True)

    work = {name: (m.pid, m.filtered_lists) for name, m in masters.items()}
    yield from _rows(
        "A change and a new filter", run.compare(settle=1, **work), "<= 2x"
    )

    work = {name: (m.pid, m.reregister) for name, m in masters.items()}
    hosts = {name: OGC(run, masters[name].server, count) for name in GUARDS}
    work |= {f"ogc {name}": (each.pid, each.update) for name, each in hosts.items()}
    costs = run.compare(seconds=2, settle=1, **work)
    updates = {name: costs.pop(f"ogc {name}") for name in GUARDS}
    yield from _rows("OGC GAME update", costs | updates, "<= 4x")
    yield from _rows("Torque re-registration", costs, "<= 4x")
    for each in hosts.values():
        each.check()


def idle_watchers(run):
    count, watchers = run.size(4000, 400), run.size(1000, 100)
    alone, watched = (OGC(run, run.twistd(), count) for _ in range(2))
    for peer in range(watchers):
        watched.crowd.say(peer, b"LISTGAMES:Other %d" % (peer % 100))
    watched.update()
    assert watched.server.metric("ogc_watchers") == watchers
    costs = run.compare(
        settle=1, alone=(alone.pid, alone.update), watched=(watched.pid, watched.update)
    )
    result = f"{micro(costs['watched'])} against {micro(costs['alone'])}"
    yield f"OGC update with {watchers} watchers of other games", result, "no difference"
