"""The cores that each stage would need on fast links, from its cost on one core here."""

from collections.abc import Iterator
from functools import partial

from .harness import Row, Tools, median

LINKS_GBIT = (10, 100, 400)

# Frames with their checksum. The middle one is the mean of the simple Internet mix.
FRAMES = (64, 362, 1518)
PREAMBLE_AND_GAP = 20


def rows(tools: Tools) -> Iterator[Row]:
    flat = partial(tools.bench, "sched", "--flows", 1024, "--workload", "mixed", "--algorithm")
    results = tools.alternate(
        {
            "lane": partial(tools.bench, "subscribers"),
            "qfq+": partial(flat, "qfq+"),
            "drr": partial(flat, "drr"),
        }
    )
    costs = {
        "parse and classify, 100,000 subscribers": median(results["lane"], "intake_ns"),
        "schedule 100,000 subscribers": median(results["lane"], "outlet_ns"),
        "schedule 1,024 flat classes, qfq+": median(results["qfq+"], "ns_per_packet"),
        "schedule 1,024 flat classes, drr": median(results["drr"], "ns_per_packet"),
    }
    for stage, nanos in costs.items():
        yield Row(stage, "in memory", nanos, "ns")
        for frame in FRAMES:
            gbit = (frame + PREAMBLE_AND_GAP) * 8 / nanos
            cores = ", ".join(f"{link / gbit:.2f} for {link}" for link in LINKS_GBIT)
            name = f"  one core, {frame}-byte frames"
            yield Row(name, "modelled", gbit, "Gbit/s", note=f"cores: {cores} Gbit/s")
