"""One tree for many subscribers: the lane's speed, and the time and memory that a file costs."""

import ipaddress
import math
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from compare.harness import Result, Row, Tools, median

USUAL = 100_000
LARGE = 1_000_000
LINE_RATE_MPPS = 14.88


def configuration(subscribers: int) -> Iterator[str]:
    """A file as a provider would export it: two rates each way and two address families each."""
    sites = math.isqrt(subscribers)
    yield '[link]\nrate = "100gbit"\n'
    for site in range(sites):
        yield f'\n[[class]]\nname = "site-{site}"\nmax = "2gbit"\n'
    for n in range(subscribers):
        place = n * 2_654_435_761 % (1 << 22)
        yield (
            f'\n[[class]]\nname = "circuit-{n}"\nparent = "site-{n % sites}"\n'
            f'min = {{ down = "64kbit", up = "32kbit" }}\n'
            f'max = {{ down = "{25 + n % 40 * 25}mbit", up = "{5 + n % 20 * 5}mbit" }}\n'
            f'match = [{{ address = "{ipaddress.IPv4Address(0x6440_0000 + place)}" }}, '
            f'{{ address = "2001:db8:{place >> 8:x}:{place & 0xFF:x}00::/56" }}]\n'
        )


def check(fairwire: Path, file: Path) -> Result:
    """The time that `fairwire check` takes, with its tree printed, and its peak memory."""
    start = time.perf_counter()
    with subprocess.Popen([fairwire, "check", file], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    return {"seconds": time.perf_counter() - start, "bytes": usage.ru_maxrss * 1024}


def checks(tools: Tools, subscribers: int, rounds: int) -> tuple[float, float]:
    fairwire = tools.cargo("fairwire")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "subscribers.toml")
        with file.open("w") as out:
            out.writelines(configuration(subscribers))
        results = [check(fairwire, file) for _ in range(rounds)]
    return median(results, "seconds"), median(results, "bytes") / subscribers


def speeds(tools: Tools) -> Iterator[Row]:
    cases: list[tuple[str, int, list[object], float | None]] = [
        ("line rate", USUAL, [], LINE_RATE_MPPS),
        ("line rate, 40% IPv6", USUAL, ["--ipv6", 40], None),
        ("100 take half", USUAL, ["--load", "skewed"], None),
        ("overload", USUAL, ["--load", "overload"], None),
        ("line rate", 1_000, [], None),
        ("line rate", LARGE, [], None),
    ]
    for name, subscribers, options, target in cases:
        mpps = statistics.median(
            tools.bench("subscribers", "--subscribers", subscribers, *options)["mpps"]
            for _ in range(tools.rounds if target else 1)
        )
        yield Row(
            f"lane, {subscribers:,} subscribers, {name}", "in memory", mpps, "Mpps", at_least=target
        )


def rows(tools: Tools) -> Iterator[Row]:
    yield from speeds(tools)

    usual, usual_bytes = checks(tools, USUAL, tools.rounds)
    large, large_bytes = checks(tools, LARGE, 1)
    yield Row(f"check, {USUAL:,} subscribers", "command", usual, "s", at_most=1)
    yield Row(f"check, {LARGE:,} subscribers", "command", large, "s", f"{USUAL:,}:", usual)
    for subscribers, each in ((USUAL, usual_bytes), (LARGE, large_bytes)):
        yield Row(f"check, peak for each of {subscribers:,}", "command", each, "B", at_most=1024)
        result = tools.bench("subscribers", "--memory", "--subscribers", subscribers)
        for kind in ("steady", "peak"):
            measure = f"both lanes, {kind} for each of {subscribers:,}"
            yield Row(measure, "in memory", result[f"{kind}_bytes_each"], "B", at_most=1024)
