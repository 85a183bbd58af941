"""A client on one core and the arbiter on another, against DPDK's rte_sched behind rte_rings."""

from collections.abc import Callable, Iterator
from functools import partial

from .harness import Result, Row, Tools, regime
from .pairing import paired
from .sched import ALGORITHMS, FLOWS, target


def ours(tools: Tools, algorithm: str, flows: int, *more: object) -> Result:
    return tools.bench(
        "sched", "--mode", "pipeline", "--algorithm", algorithm, "--flows", flows, *more
    )


def rows(tools: Tools) -> Iterator[Row]:
    for flows in FLOWS:
        runs: dict[str, Callable[[], Result]] = {
            algorithm: partial(ours, tools, algorithm, flows) for algorithm in ALGORITHMS
        }
        if flows == 64:
            runs["drr by grants"] = partial(ours, tools, "drr", flows, "--grants")
        peer = partial(tools.peer, "sched_peer", "--mode", "pipeline", "--flows", flows)
        results = tools.alternate({**runs, "peer": peer})
        for name in runs:
            error = max(result["share_error_percent"] for result in results[name])
            for cores, rate, theirs in paired(results[name], results["peer"]):
                has_target = name in ALGORITHMS and cores != "unlike"
                yield Row(
                    f"{name}, {flows} flows, two cores, {cores}",
                    "in memory",
                    rate,
                    "Mpps",
                    "rte_sched",
                    theirs,
                    at_least=target(name, flows) if has_target else None,
                    note=f"shares within {error:.2f}%",
                )

    for workload in ("backlogged", "mixed"):
        for flows in FLOWS:
            for algorithm in ALGORITHMS:
                result = ours(tools, algorithm, flows, "--workload", workload)
                cores = regime(result) or "moved"
                yield Row(
                    f"{algorithm}, {flows} flows, {workload}, two cores, {cores}",
                    "in memory",
                    result["mpps"],
                    "Mpps",
                )
