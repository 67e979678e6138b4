"""python -m benchmarks [--quick] [--dpmaster PATH] [NAME ...]"""

import argparse
import os
import sys

from benchmarks import (
    cluster,
    downloads,
    imports,
    lists,
    pages,
    play,
    potato,
    relay,
    rooms,
    scale,
)
from benchmarks.harness import Run

BENCHMARKS = {
    "lists": lists.against_dpmaster,
    "watchers": lists.idle_watchers,
    "ping": potato.ping,
    "crowd": potato.crowd,
    "udp": rooms.over_udp,
    "websocket": rooms.over_websocket,
    "data": rooms.plain_data,
    "play": play.first_state,
    "imports": imports.start_up,
    "mixed": rooms.ping_under_load,
    "joins": relay.joins,
    "relay": relay.against_c,
    "tick": potato.tick_under_load,
    "download": downloads.against_nginx,
    "pages": pages.repeats,
    "scale": scale.costs,
    "pauses": scale.pauses,
    "strangers": scale.many_sources,
    "idle": scale.idle,
    "cluster": cluster.sharing,
}


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--quick", action="store_true", help="only show that they work")
    parser.add_argument("--dpmaster", type=os.path.abspath, help="a dpmaster binary")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    if sys.platform != "linux":
        parser.error("the benchmarks need Linux")
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    if options.quick:
        print("A quick run: its figures mean nothing.")
    print(f"{'Work':72}{'Result':52}Target")
    for name in options.names or BENCHMARKS:
        with Run(options.quick, options.dpmaster, server_core=cores[-1]) as run:
            for work, result, target in BENCHMARKS[name](run):
                print(f"{work:72}{result:52}{target}", flush=True)


main()
