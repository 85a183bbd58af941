"""What a reload and a reading of the statistics cost a daemon that is forwarding."""

from collections.abc import Iterator

from compare.harness import Row, Tools


def rows(tools: Tools) -> Iterator[Row]:
    for backlog in (2_000, 150_000):
        result = tools.fairwire("bench", "reload", "--backlog", backlog)[0]
        case = f"100,000 subscribers, {backlog:,} frames queued"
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

    result = tools.fairwire("bench", "status", "--backlog", 2_000, "--times", 15)[0]
    yield Row(
        "forwarding lost to the most frequent readings of 100,000",
        "in memory",
        result["cost_percent"],
        "%",
        at_most=1,
        note=f"at {result['mpps']:.1f} Mpps",
    )
    yield Row("one reading of 100,000 subscribers", "in memory", result["seconds"], "s")
