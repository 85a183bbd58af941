"""The mailbox against the rtrb ring, in the same loops."""

from collections.abc import Iterator
from functools import partial

from .harness import Result, Row, Tools
from .pairing import paired

TARGETS = {"near": 1, "far": 2}


def rows(tools: Tools) -> Iterator[Row]:
    def run(ring: str, burst: int, pause_ns: int) -> Result:
        options = ("--burst", burst, "--read-every-ns", pause_ns)
        if ring == "mailbox":
            return tools.bench("mailbox", *options)
        return tools.run(tools.cargo("rtrb-peer"), *options, "--seconds", tools.seconds)[0]

    for burst in (1, 32):
        for pause_ns, reads in ((1000, "rate-limited reads"), (0, "eager reads")):
            results = tools.alternate(
                {ring: partial(run, ring, burst, pause_ns) for ring in ("mailbox", "rtrb")}
            )
            for cores, ours, theirs in paired(results["mailbox"], results["rtrb"]):
                yield Row(
                    f"{burst} at a time, both with {reads}, {cores}",
                    "in memory",
                    ours,
                    "M/s",
                    "rtrb",
                    theirs,
                    at_least=TARGETS.get(cores) if burst == 1 else None,
                )
