"""Spreading flows over workers: against DPDK's dispatchers, and in the DPI paper's harness."""

from collections.abc import Callable, Iterator
from functools import partial

from .harness import Result, Row, Tools, median, regime

DEFAULT = "bounded-bundle"
RIVAL = "last-flow-bundle"
# Each peer, and the policy that is held against it.
PEERS = {"distributor": DEFAULT, "dsw": "direct-hash"}
# Each capture, and the percentage of the paper's size that has about 150,000 packets.
CAPTURES = {"dominant": 33, "many": 10, "balanced": 12}
# As many workers as the paper ran.
MODELLED = 14


def dispatch(tools: Tools) -> Iterator[Row]:
    for flows in (8, 1024, 32768):
        runs: dict[str, Callable[[], Result]] = {}
        for peer, policy in PEERS.items():
            runs[peer] = partial(tools.peer, "dispatch_peer", "--mode", peer, "--flows", flows)
            runs[policy] = partial(tools.bench, "spread", "--policy", policy, "--flows", flows)
        results = tools.alternate(runs)
        for peer, policy in PEERS.items():
            measure = f"{policy} to one idle worker, {flows} flows"
            pairs = {
                distance: [
                    [result for result in results[name] if regime(result) == distance]
                    for name in (policy, peer)
                ]
                for distance in ("near", "far")
            }
            alike = {distance: pair for distance, pair in pairs.items() if all(pair)}
            for distance, (ours, theirs) in alike.items():
                yield Row(
                    f"{measure}, {distance}",
                    "in memory",
                    median(ours),
                    "Mpps",
                    peer,
                    median(theirs),
                    at_least=2,
                )
            if not alike:
                note = f"the cores were never as far apart as for {peer}"
                yield Row(measure, "in memory", median(results[policy]), "Mpps", note=note)


def harness(
    tools: Tools, capture: str, measure: str, on: str, *workers: int, spikes: str = "all"
) -> Callable[[str, int, str], Result]:
    """Runs both policies, and gives a way to find a row by policy, workers and place."""
    results = tools.fairwire(
        *("bench", "dpi", capture, "--percent", CAPTURES[capture], "--rounds", tools.rounds),
        *("--measure", measure, "--on", on, "--policy", f"{DEFAULT},{RIVAL}"),
        *("--workers", ",".join(map(str, workers)), "--spikes", spikes),
    )
    rows = {(result["policy"], result["workers"], result["where"]): result for result in results}
    return lambda policy, count, where: rows[policy, count, where]


def scaling(tools: Tools) -> Iterator[Row]:
    row = harness(tools, "balanced", "queued", "threads", 1, 2)
    one, two = (row(DEFAULT, workers, "in memory")["mbps"] for workers in (1, 2))
    measure = "two workers, balanced, queued beforehand"
    yield Row(measure, "in memory", two, "Mbit/s", "one worker", one, at_least=1.8)


def throughput(tools: Tools) -> Iterator[Row]:
    for capture in CAPTURES:
        row = harness(tools, capture, "raw", "threads,model", 1, 2)
        for workers in (1, 2):
            ours, theirs = (row(name, workers, "in memory")["mbps"] for name in (DEFAULT, RIVAL))
            error = row(DEFAULT, workers, "modelled")["error_percent"]
            yield Row(
                f"raw throughput, {capture}, workers: {workers}",
                "in memory",
                ours,
                "Mbit/s",
                RIVAL,
                theirs,
                at_least=1,
                note=f"the model is off by {error:+.1f}%",
            )
        row = harness(tools, capture, "raw", "model", MODELLED)
        ours, theirs = (row(name, MODELLED, "modelled")["mbps"] for name in (DEFAULT, RIVAL))
        measure = f"raw throughput, {capture}, workers: {MODELLED}"
        yield Row(measure, "modelled", ours, "Mbit/s", RIVAL, theirs, at_least=1)


def waits(tools: Tools) -> Iterator[Row]:
    def worst(result: Result) -> float:
        return float(result["small_max_us"]) / 1000

    for spikes, whose in (("all", "all flows"), ("longest", "the huge flow")):
        measure = f"small flows' worst wait, spikes of {whose}, workers:"
        row = harness(tools, "dominant", "scaled", "threads", 1, spikes=spikes)
        real = [row(name, 1, "in memory") for name in (DEFAULT, RIVAL)]
        note = "99th percentile: {:.0f} and {:.0f} us".format(*(r["small_p99_us"] for r in real))
        ours, theirs = map(worst, real)
        yield Row(f"{measure} 1", "in memory", ours, "ms", RIVAL, theirs, at_most=0.1, note=note)
        counts = (1, 4, MODELLED)
        row = harness(tools, "dominant", "scaled", "model", *counts, spikes=spikes)
        for workers in counts:
            ours, theirs = (worst(row(name, workers, "modelled")) for name in (DEFAULT, RIVAL))
            note = f"{RIVAL}: {theirs:.3g} ms"
            yield Row(f"{measure} {workers}", "modelled", ours, "ms", at_most=1, note=note)


def rows(tools: Tools) -> Iterator[Row]:
    for group in (dispatch, scaling, throughput, waits):
        yield from group(tools)
