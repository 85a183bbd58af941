"""What a reload and a reading of the statistics cost a daemon that is forwarding."""

import itertools
import subprocess
from collections.abc import Iterator

from compare.harness import Row, Tools

REAL_TIME = ["chrt", "--fifo", "1"]


def rows(tools: Tools) -> Iterator[Row]:
    # While a reload keeps a second CPU busy, other programs may take turns on the one that forwards.
    policies: dict[str, list[str]] = {"": []}
    if subprocess.run([*REAL_TIME, "true"], capture_output=True, check=False).returncode == 0:
        policies[", real-time"] = REAL_TIME
    command = [tools.cargo("fairwire"), "--quiet", "--json", "bench", "reload", "--backlog"]
    for (policy, prefix), backlog in itertools.product(policies.items(), (2_000, 150_000)):
        result = tools.run(*prefix, *command, backlog)[0]
        case = f"100,000, {backlog:,} queued{policy}"
        yield Row(
            f"reload pause, {case}",
            "in memory",
            result["pause_us"],
            "µs",
            at_most=1000,
            note=f"worst {result['worst_pause_us']:.0f}; with no reload "
            f"{result['pause_without_us']:.0f}, worst {result['worst_pause_without_us']:.0f}",
        )
        used = f"the link stays {result['link_used_percent']:.1f}% full"
        yield Row(f"reload time, {case}", "in memory", result["seconds"], "s", note=used)

    result = tools.fairwire("bench", "status", "--backlog", 2_000, "--times", 11)[0]
    yield Row(
        "forwarding lost to the most frequent readings of 100,000",
        "in memory",
        result["cost_percent"],
        "%",
        at_most=1,
        note=f"at {result['mpps']:.1f} Mpps",
    )
    yield Row("one reading of 100,000 subscribers", "in memory", result["seconds"], "s")
