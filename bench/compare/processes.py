"""A client in another process against a client thread, and one among a thousand against one."""

from collections.abc import Callable, Iterator
from functools import partial

from .harness import Result, Row, Tools
from .pairing import paired

Run = Callable[[], Result]


def ours(tools: Tools, *options: object) -> Run:
    return partial(tools.bench, "processes", *options)


def versus(tools: Tools, name: str, run: Run, peer: tuple[str, Run]) -> Iterator[Row]:
    results = tools.alternate({"ours": run, "peer": peer[1]})
    for cores, rate, theirs in paired(results["ours"], results["peer"]):
        least = None if cores == "unlike" else 0.9
        yield Row(f"{name}, {cores}", "in memory", rate, "Mpps", peer[0], theirs, least)


def rows(tools: Tools) -> Iterator[Row]:
    cases = {
        "grants in batches": (),
        "grants one by one": ("--batch", 1),
        "grants with flow queues": ("--queue", "fq-codel"),
        "frames through the relay": ("--frames",),
    }
    for name, options in cases.items():
        thread = ("a thread", ours(tools, *options, "--thread"))
        yield from versus(tools, f"a process, {name}", ours(tools, *options), thread)
    crowd = ours(tools, "--idle-clients", 999)
    yield from versus(tools, "1 active client among 1,000 connected", crowd, ("one", ours(tools)))
