"""CPU, delay and loss of the default way to wait, against the paper's rule and busy polling."""

import os
import statistics
import time
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from .harness import Result, Row, Tools, median, regime
from .network import Namespace, cpu_percent, namespace, running, shaper
from .wire import RECEIVER, result, wire

LINE_RATE = 14_880_000
PAPER = "paper's rule"
# The paper's own choices: a target vacation of 10 us, and three threads.
PAPER_LINK = {"wait": "metronome", "latency": "10us", "threads": 3}
# How long a daemon's CPU is sampled for, in seconds.
SAMPLE = 1.0


def rows(tools: Tools) -> Iterator[Row]:
    yield from line_rate(tools)
    yield from same_delay(tools)
    yield from peak(tools)
    yield from vacation(tools)
    yield from neighbour(tools)
    yield from loss(tools, "memory")
    with namespace(tools) as middle:
        yield from light_load(tools, middle)
    yield from saturated_link(tools)
    yield from loss(tools, "veth")


def measure(tools: Tools, experiment: str, *options: object, rounds: int = 0) -> list[Result]:
    """The rows of some rounds of one experiment."""
    command = ("bench", "wait", experiment, *options, "--seconds", tools.seconds)
    return [row for _ in range(rounds or tools.rounds) for row in tools.fairwire(*command)]


def having(results: list[Result], **values: object) -> list[Result]:
    return [run for run in results if values.items() <= run.items()]


def by_regime(results: list[Result]) -> Iterator[tuple[str, list[Result]]]:
    for name in ("near", "far"):
        if found := [run for run in results if regime(run) == name]:
            yield name, found


def line_rate(tools: Tools) -> Iterator[Row]:
    options = ("--wait", "adaptive", "--pps", LINE_RATE)
    for name, found in by_regime(measure(tools, "load", *options, rounds=3 * tools.rounds)):
        note = f"{median(found, 'carried_pps') / 1e6:.2f} Mpps carried"
        cpu = median(found, "cpu_percent")
        yield Row(f"CPU at 14.88 Mpps, {name} cores", "in memory", cpu, "%", at_most=40, note=note)


def cost_at(delay: float, results: list[Result]) -> tuple[float, str]:
    """The least CPU at which any mix of these settings gives a mean delay of `delay` or less."""
    points = sorted((run["mean_us"], run["cpu_percent"]) for run in results)
    if delay < points[0][0]:
        return points[0][1], f"; the rule gets no lower than {points[0][0]:.1f}"
    frontier = [points[0]]
    for point in points:
        if point[1] < frontier[-1][1]:
            frontier.append(point)
    for (quick, dear), (slow, cheap) in pairwise(frontier):
        if delay < slow:
            return dear + (cheap - dear) * (delay - quick) / (slow - quick), ""
    return frontier[-1][1], ""


def same_delay(tools: Tools) -> Iterator[Row]:
    sweep = ("--wait", "metronome", "--threads", "2,3", "--latency-us", "1,3,10,25,50,100")
    for pps in (1000, 10_000, 100_000, 1_000_000, LINE_RATE):
        load = ("--pps", pps, "--poisson")
        ours = measure(tools, "load", *load, "--wait", "adaptive")
        delay = median(ours, "mean_us")
        theirs, remark = cost_at(delay, measure(tools, "load", *load, *sweep, rounds=1))
        yield Row(
            f"CPU at the same mean delay, {pps:,} packets/s",
            "in memory",
            median(ours, "cpu_percent"),
            "%",
            PAPER,
            theirs,
            at_most=1,
            note=f"{delay:.1f} us{remark}",
        )


def peak(tools: Tools) -> Iterator[Row]:
    # The forwarder can outrun the generator. The gateway can't, so its figure is the runner's own.
    for app in ("forwarder", "esp-gcm"):
        options = ("--wait", "adaptive,busy", "--app", app)
        for name, found in by_regime(measure(tools, "peak", *options, rounds=2 * tools.rounds)):
            ours, busy = (having(found, wait=wait) for wait in ("adaptive", "busy"))
            if ours and busy:
                rate, theirs = (median(runs, "carried_pps") / 1e6 for runs in (ours, busy))
                title = f"Peak throughput of {app}, {name} cores"
                note = f"{median(ours, 'offered_pps') / 1e6:.0f} offered"
                yield Row(title, "in memory", rate, "Mpps", "busy", theirs, 0.97, note=note)


def vacation(tools: Tools) -> Iterator[Row]:
    targets = (20, 50, 100)
    options = ("--pps", 5_000_000, "--latency-us", ",".join(map(str, targets)))
    results = measure(tools, "vacation", *options)
    for target in targets:
        ours, theirs = (
            median(having(results, wait=wait, latency_us=target), "vacation_us")
            for wait in ("adaptive", "metronome")
        )
        yield Row(
            f"Measured vacation, target {target} us",
            "in memory",
            ours,
            "us",
            "target",
            target,
            at_least=0.9,
            at_most=1.1,
            note=f"{PAPER}: {theirs:.1f}",
        )


def neighbour(tools: Tools) -> Iterator[Row]:
    results = measure(tools, "neighbour", "--wait", "adaptive", rounds=2 * tools.rounds)
    for name, found in by_regime(results):
        yield Row(
            f"A neighbour's speed at 1.488 Mpps, {name} cores",
            "in memory",
            median(found, "neighbour_speed_percent"),
            "%",
            at_least=90,
            note=f"{statistics.mean(run['loss_percent'] for run in found):.3f}% lost",
        )


def loss(tools: Tools, medium: str) -> Iterator[Row]:
    full = LINE_RATE if medium == "memory" else 300_000
    for title, experiment, pps in (
        ("a tenth of full rate", "load", full // 10),
        ("full rate", "load", full),
        ("full-rate bursts from idle", "burst", full),
    ):
        options = ("--on", medium, "--pps", pps, "--wait", "adaptive,busy")
        results = measure(tools, experiment, *options, rounds=2 * tools.rounds)
        # Loss comes in rare lumps, which a median would hide.
        ours, busy = (
            statistics.mean(run["loss_percent"] for run in having(results, wait=wait))
            for wait in ("adaptive", "busy")
        )
        yield Row(
            f"Loss over busy polling's, {title}",
            "in memory" if medium == "memory" else "on veth",
            ours - busy,
            "points",
            at_most=0.01,
            note=f"{ours:.3f}% and {busy:.3f}%",
        )


def light_load(tools: Tools, middle: Namespace) -> Iterator[Row]:
    middle.join("source", middle, "wan")
    middle.join("lan", middle, "sink")
    link = {"between": ["wan", "lan"], "rate": "1gbit"}
    with shaper(tools, middle, **link) as daemon:
        yield Row("Idle daemon", "on veth", cpu_percent(daemon, 2 * SAMPLE), "%", at_most=1)

    def probed(**keys: object) -> Result:
        # The generator spins on the first CPU.
        cpus = sorted(os.sched_getaffinity(0))[1:]
        probe = ("bench", "wait", "probe", "--between", "source", "sink", "--seconds", SAMPLE + 0.6)
        command = middle.command(tools.cargo("fairwire"), "--json", *probe)
        with shaper(tools, middle, **link, **keys, cpus=cpus) as daemon, running(*command) as run:
            time.sleep(0.4)
            cpu = cpu_percent(daemon, SAMPLE)
            return {**result(run), "cpu_percent": cpu}

    results = tools.alternate({"ours": probed, "paper": partial(probed, **PAPER_LINK)})
    cpu, delay, middling = (
        [median(runs, name) for runs in results.values()]
        for name in ("cpu_percent", "mean_us", "p50_us")
    )
    title, note = "Daemon at 10,000 packets/s", "the rule at its own 10 us and 3 threads"
    yield Row(f"{title}: CPU", "on veth", cpu[0], "%", at_most=15)
    yield Row(f"{title}: CPU", "on veth", cpu[0], "%", PAPER, cpu[1], at_most=0.5, note=note)
    note = f"medians {middling[0]:.1f} and {middling[1]:.1f}"
    yield Row(
        f"{title}: mean delay", "on veth", delay[0], "us", PAPER, delay[1], at_most=1, note=note
    )


def saturated_link(tools: Tools) -> Iterator[Row]:
    tools.require("iperf3")

    def transfer() -> Result:
        with (
            wire(tools) as link,
            shaper(tools, link.middle, between=["wan0", "lan0"], rate="1gbit") as daemon,
        ):
            link.serve(5201)
            client = link.start(link.sender, f"iperf3 -c {RECEIVER} -C cubic -t 2 --json")
            time.sleep(0.5)
            cpu = cpu_percent(daemon, SAMPLE)
            received = result(client)["end"]["sum_received"]
        return {"cpu_percent": cpu, "mbps": received["bits_per_second"] / 1e6}

    results = [transfer() for _ in range(tools.rounds)]
    cpu, note = median(results, "cpu_percent"), f"{median(results, 'mbps'):.0f} Mbit/s of goodput"
    yield Row(
        "Daemon on a saturated 1 Gbit/s link: CPU", "on veth", cpu, "%", at_most=35, note=note
    )
