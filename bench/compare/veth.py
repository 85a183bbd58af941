"""`fairwire run` between veth pairs, against a bridge with HTB."""

import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from .harness import Result, Row, Tools, median
from .wire import RECEIVER, Wire, busy_seconds, result, wire

BACK_ENDS = ("af-packet", "af-xdp")
HTB = "HTB"

# Destination ports and their classes' weights.
PAIR = {5201: 1, 5202: 1}
WEIGHTS = {5201: 1, 5202: 3, 5203: 10}

# A rate that no shaper here reaches, so that the CPU is the limit.
UNREACHED = "100gbit"

# A full TCP segment with timestamps, and what Ethernet puts on the wire for it.
SEGMENT, ON_WIRE = 1448, 1538

# Builds a wire with a shaper in it, and takes a measurement there.
Rig = Callable[[Callable[[Wire], Result]], Result]


def measure(
    tools: Tools, shaper: str, rate: str, weights: Mapping[int, int], run: Callable[[Wire], Result]
) -> Result:
    with wire(tools) as link:
        if shaper == HTB:
            link.htb(rate, weights)
        else:
            link.fairwire(tools, shaper, rate, weights)
        return run(link)


def iperf3(port: int, options: str) -> str:
    return f"iperf3 --client {RECEIVER} --port {port} --congestion cubic --json {options}"


def tcp(link: Wire) -> Result:
    link.serve(5201)
    busy = busy_seconds()
    received = result(link.start(link.sender, iperf3(5201, "--time 2")))["end"]["sum_received"]
    cpu = busy_seconds() - busy
    return {
        "rate": received["bits_per_second"] / 1e9,
        "cpu": cpu * 1e9 * SEGMENT / received["bytes"],
    }


def small_frames(tools: Tools, link: Wire) -> Result:
    ports = " ".join(map(str, PAIR))
    link.start(
        link.sender, f"{tools.cargo('traffic')} eth0 --milliseconds 3000 send --len 60 {ports}"
    )
    time.sleep(0.4)
    before = link.receiver.received("eth0"), busy_seconds(), time.monotonic()
    time.sleep(1)
    after = link.receiver.received("eth0"), busy_seconds(), time.monotonic()
    frames, cpu, seconds = (end - start for start, end in zip(before, after, strict=True))
    return {"rate": frames / seconds / 1e3, "cpu": cpu * 1e9 / frames}


def errors(rates: Mapping[int, float], wanted: float) -> Result:
    """How far the sum of the rates, and the worst class's share of it, are off, in percent."""
    total, weights = sum(rates.values()), sum(WEIGHTS.values())
    shares = (rates[port] / total / (weight / weights) for port, weight in WEIGHTS.items())
    return {"rate": abs(total / wanted - 1) * 100, "share": max(abs(s - 1) for s in shares) * 100}


def overload(tools: Tools, bits: float, link: Wire) -> Result:
    """Offers each class the whole link in UDP, and counts at the receiver."""
    traffic, frames = tools.cargo("traffic"), bits / 8 / ON_WIRE
    offer = f"--len 1514 --rate {frames * len(WEIGHTS)} {' '.join(map(str, WEIGHTS))}"
    link.start(link.sender, f"{traffic} eth0 --milliseconds 5000 send {offer}")
    time.sleep(0.4)
    counted = result(link.start(link.receiver, f"{traffic} eth0 --milliseconds 2000 count"))
    rates = {port: counted["frames"].get(str(port), 0) / counted["seconds"] for port in WEIGHTS}
    return errors(rates, frames)


def ping_under_load(link: Wire) -> Result:
    link.serve(5201)
    flows = link.start(link.sender, iperf3(5201, "--parallel 4 --omit 1 --time 4"))
    time.sleep(1.5)
    replies = link.sender.run(f"ping -c 250 -i 0.01 {RECEIVER}")
    delays = [float(delay) for delay in re.findall(r"time=([\d.]+)", replies)]
    goodput = result(flows)["end"]["sum_received"]["bits_per_second"]
    return {"delay": statistics.median(delays), "goodput": goodput / 1e6 * ON_WIRE / SEGMENT}


def speeds(
    tools: Tools,
    ours: Mapping[str, Rig],
    peer: str,
    theirs: Rig,
    targets: tuple[float | None, float | None] = (None, None),
) -> Iterator[Row]:
    """The rate and the cost of TCP, and then of small frames, on each of our rigs."""
    tools.require("tc", "bridge", "sysctl", "iperf3")
    loads: list[tuple[str, str, str, Callable[[Wire], Result]]] = [
        ("one TCP flow", "Gbit/s", "segment", tcp),
        ("64-byte frames", "kpps", "frame", partial(small_frames, tools)),
    ]
    rigs = {peer: theirs, **ours}
    for (load, unit, each, run), target in zip(loads, targets, strict=True):
        results = tools.alternate({name: partial(rig, run) for name, rig in rigs.items()})
        for name in ours:
            rate, their_rate = (median(results[it], "rate") for it in (name, peer))
            yield Row(f"{load}, {name}", "on veth", rate, unit, peer, their_rate, at_least=target)
            cpu, their_cpu = (median(results[it], "cpu") for it in (name, peer))
            cost, note = (
                f"{load}, {name}, CPU per {each}",
                "all cores, sender and receiver included",
            )
            yield Row(cost, "on veth", cpu, "ns", peer, their_cpu, note=note)


def htb(tools: Tools) -> Rig:
    return partial(measure, tools, HTB, UNREACHED, PAIR)


def accuracy(tools: Tools) -> Iterator[Row]:
    for io in BACK_ENDS:
        for rate, bits in (("100mbit", 1e8), ("1gbit", 1e9)):
            off = measure(tools, io, rate, WEIGHTS, partial(overload, tools, bits))
            for name, key in (("rate", "rate"), ("worst share of 1:3:10", "share")):
                yield Row(f"error of {name} at {rate}, {io}", "on veth", off[key], "%", at_most=2)


def delay(tools: Tools) -> Iterator[Row]:
    theirs = measure(tools, HTB, "100mbit", {}, ping_under_load)
    name = "four cubic flows at 100mbit"
    yield Row(f"median ping beside {name}, {HTB}", "on veth", theirs["delay"], "ms")
    for io in BACK_ENDS:
        ours = measure(tools, io, "100mbit", {}, ping_under_load)
        yield Row(f"median ping beside {name}, {io}", "on veth", ours["delay"], "ms", at_most=1)
        note = "of what the rate allows"
        yield Row(
            f"goodput of {name}, {io}", "on veth", ours["goodput"], "%", at_least=98, note=note
        )


def rows(tools: Tools) -> Iterator[Row]:
    tools.require("ping")
    ours = {io: partial(measure, tools, io, UNREACHED, PAIR) for io in BACK_ENDS}
    yield from speeds(tools, ours, HTB, htb(tools), targets=(1, 1.5))
    yield from accuracy(tools)
    yield from delay(tools)
