"""Scheduling decisions on one core, against DPDK's rte_sched."""

from collections.abc import Callable, Iterator
from functools import partial

from .harness import Result, Row, Tools, median

ALGORITHMS = ("drr", "qfq", "qfq+", "wf2q+")
FLOWS = (8, 64, 1024, 65536)


def target(algorithm: str, flows: int) -> float | None:
    """The least ratio to rte_sched, on one core or two."""
    if algorithm == "wf2q+":
        return 1 if flows <= 64 else None
    if flows > 1024:
        return 3 if algorithm == "drr" else 2
    return 6 if algorithm == "drr" else 3


def rows(tools: Tools) -> Iterator[Row]:
    def flat(algorithm: str, flows: int, workload: str) -> Result:
        return tools.bench(
            "sched", "--algorithm", algorithm, "--flows", flows, "--workload", workload
        )

    def shares(results: list[Result]) -> str:
        return f"shares within {max(result['share_error_percent'] for result in results):.2f}%"

    for flows in FLOWS:
        runs: dict[str, Callable[[], Result]] = {
            "peer": partial(tools.peer, "sched_peer", "--flows", flows)
        }
        runs |= {
            algorithm: partial(flat, algorithm, flows, "round-robin") for algorithm in ALGORITHMS
        }
        if flows == FLOWS[-1]:
            runs["tree"] = partial(tools.bench, "tree", "--leaves", flows)
        results = tools.alternate(runs)
        versus = partial(
            Row, where="in memory", unit="Mpps", peer="rte_sched", theirs=median(results["peer"])
        )
        for algorithm in ALGORITHMS:
            ours = results[algorithm]
            yield versus(
                f"{algorithm}, {flows} flows",
                ours=median(ours),
                at_least=target(algorithm, flows),
                note=shares(ours),
            )
        if "tree" in results:
            yield versus(
                f"qfq+, three levels, {flows} leaves with a maximum",
                ours=median(results["tree"]),
                at_least=2,
            )

    for workload in ("backlogged", "mixed"):
        for flows in FLOWS:
            for algorithm in ALGORITHMS:
                result = flat(algorithm, flows, workload)
                yield Row(
                    f"{algorithm}, {flows} flows, {workload}",
                    "in memory",
                    result["mpps"],
                    "Mpps",
                    note=shares([result]),
                )
        yield Row(
            f"qfq+, three levels, {workload}",
            "in memory",
            tools.bench("tree", "--workload", workload)["mpps"],
            "Mpps",
        )
    throttled = tools.bench("tree", "--workload", "backlogged", "--throttled")
    yield Row(
        "qfq+, three levels, every leaf held at its maximum", "in memory", throttled["mpps"], "Mpps"
    )

    # rte_sched has no such sizes or depths, so each stands beside a usual one of ours.
    usual = flat("qfq+", 1024, "mixed")["mpps"]
    beside = partial(Row, where="in memory", unit="Mpps", peer="1024 flat", theirs=usual)
    for flows in (1, 1_000_000):
        yield beside(f"qfq+, {flows:,} flows, mixed", ours=flat("qfq+", flows, "mixed")["mpps"])
    for levels, leaves in ((3, 1_000_000), (8, 65536), (16, 65536)):
        shape = ("--levels", levels, "--leaves", leaves, "--workload", "mixed")
        mpps = tools.bench("tree", *shape)["mpps"]
        yield beside(f"qfq+, {levels} levels, {leaves:,} leaves, mixed", ours=mpps)
