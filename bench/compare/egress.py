"""A host's own unchanged senders on veth: `egress` against HTB, and against no scheduler."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from .harness import Result, Row, Tools, median
from .network import shaper
from .veth import ON_WIRE, PAIR, SEGMENT, UNREACHED, iperf3
from .wire import SINK_MAC, Wire, busy_seconds, classes, result, route_by_cubic, wire

OURS, HTB, NONE = "fairwire", "HTB", "no scheduler"

# Its frames go to no interface's address, so the far end drops them at the least cost.
SINK = "10.0.0.9"

# UDP payloads, and what Ethernet puts on the wire beside each.
SMALL, FULL = 18, 1472
HEADERS = ON_WIRE - FULL

SPLIT = {5201: 10, 5202: 1}


def measure(
    tools: Tools, by: str, rate: str, weights: Mapping[int, int], run: Callable[[Wire], Result]
) -> Result:
    """The host is the wire's middle, and sends on lan0."""
    with wire(tools) as link:
        link.middle.run("ip address add 10.0.0.3/24 dev lan0")
        link.middle.run(f"ip neighbour add {SINK} lladdr {SINK_MAC} dev lan0")
        route_by_cubic(link.middle, "lan0")
        if by == HTB:
            link.add_htb(rate, weights)
        elif by == OURS:
            daemon = shaper(tools, link.middle, classes(weights), egress="lan0", rate=rate)
            link.stack.enter_context(daemon)
        return run(link)


def flood(tools: Tools, link: Wire, senders: int, length: int, settle: float) -> None:
    options = f"--milliseconds 10000 --len {length} --senders {senders}"
    ports = " ".join(map(str, PAIR))
    process = link.start(link.middle, f"{tools.cargo('flood')} {SINK} {options} {ports}")
    next(iter(process.stdout or ()))
    time.sleep(settle)


def udp(tools: Tools, senders: int, length: int, link: Wire) -> Result:
    flood(tools, link, senders, length, settle=0.3)
    before = link.receiver.received("eth0"), time.monotonic(), busy_seconds()
    time.sleep(0.6)
    after = link.receiver.received("eth0"), time.monotonic(), busy_seconds()
    frames, seconds, cpu = (end - start for start, end in zip(before, after, strict=True))
    return {"rate": frames / seconds / 1e3, "cpu": cpu * 1e9 / frames}


def tcp(senders: int, link: Wire) -> Result:
    link.serve(5201)
    busy = busy_seconds()
    client = link.start(link.middle, iperf3(5201, f"--time 1 --parallel {senders}"))
    received = result(client)["end"]["sum_received"]
    cpu = (busy_seconds() - busy) * 1e9 * SEGMENT / received["bytes"]
    return {"rate": received["bits_per_second"] / 1e9, "cpu": cpu}


def split(tools: Tools, senders: int, length: int, link: Wire) -> Result:
    flood(tools, link, senders, length, settle=0.6)
    count = link.receiver.command(tools.cargo("traffic"), "eth0", "--milliseconds", 1000, "count")
    counted = tools.run(*count)[0]
    heavy, light = (counted["frames"].get(str(port), 0) for port in SPLIT)
    bits = (heavy + light) * (length + HEADERS) * 8 / counted["seconds"]
    return {"ratio": heavy / max(light, 1), "bits": bits}


def speed(
    tools: Tools, name: str, unit: str, target: float, run: Callable[[Wire], Result]
) -> Iterator[Row]:
    runs = {by: partial(measure, tools, by, UNREACHED, PAIR, run) for by in (HTB, OURS, NONE)}
    bare = runs.pop(NONE)()
    results = tools.alternate(runs)
    ours, theirs = (median(results[by], "rate") for by in (OURS, HTB))
    cpu = " and ".join(f"{median(results[by], 'cpu'):.0f}" for by in (OURS, HTB))
    note = f"{NONE} {bare['rate']:.4g}; {cpu} ns of CPU a packet"
    yield Row(name, "on veth", ours, unit, HTB, theirs, at_least=target, note=note)


def accuracy(tools: Tools) -> Iterator[Row]:
    for rate, bits in (("100mbit", 1e8), ("1gbit", 1e9)):
        ours = measure(tools, OURS, rate, PAIR, partial(split, tools, 1, FULL))
        name = f"error of rate at {rate}, 1 UDP sender"
        yield Row(name, "on veth", abs(ours["bits"] / bits - 1) * 100, "%", at_most=2)
        for senders in (2, 100):
            ours = measure(tools, OURS, rate, SPLIT, partial(split, tools, senders, FULL))
            for what, off in (("rate", ours["bits"] / bits), ("10:1", ours["ratio"] / 10)):
                name = f"error of {what} at {rate}, {senders} UDP senders"
                yield Row(name, "on veth", abs(off - 1) * 100, "%", at_most=2)
    run = partial(split, tools, 100, SMALL)
    ours, theirs = (measure(tools, by, UNREACHED, SPLIT, run)["ratio"] for by in (OURS, HTB))
    name, note = (
        "error of 10:1 with the CPU as the limit, 100 senders",
        f"HTB splits {theirs:.2f}:1",
    )
    yield Row(name, "on veth", abs(ours / 10 - 1) * 100, "%", at_most=2, note=note)


def rows(tools: Tools) -> Iterator[Row]:
    tools.require("tc", "iperf3")
    for senders in (1, 10, 100):
        run = partial(udp, tools, senders, SMALL)
        yield from speed(tools, f"64-byte UDP, {senders} sender(s)", "kpps", 1, run)
    for senders in (1, 100):
        yield from speed(tools, f"TCP, {senders} sender(s)", "Gbit/s", 0.75, partial(tcp, senders))
    yield from accuracy(tools)
