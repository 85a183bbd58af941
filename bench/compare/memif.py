"""`fairwire run` between two memif ports, against dpdk-testpmd forwarding unshaped in its place."""

# On one CPU another dpdk-testpmd floods both ports with 64-byte frames of 64 flows, and counts what
# comes back. The forwarder has the other CPU. fairwire has QFQ+, and a class for each flow.

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

from .fast_ports import CLASS_TABLES, CLASSES, two_cpus
from .harness import Result, Row, Tools
from .network import Namespace, Process, namespace, shaper
from .pairing import paired

SOCKETS = ("/wan", "/lan")

# fairwire's client calls every tenth of a second.
SETTLE_SECONDS = 0.3


def say(process: Process, line: str) -> str:
    """Gives testpmd a command, and returns all that it prints until it has obeyed."""
    assert process.stdin and process.stdout
    print(line, "show port summary 0", sep="\n", file=process.stdin, flush=True)
    said = ""
    while "Number of available ports" not in (text := process.stdout.readline()):
        if not text:
            raise RuntimeError(f"dpdk-testpmd ended: {said}")
        said += text
    return said


@contextmanager
def testpmd(place: Namespace, cpu: int, role: str, options: str) -> Iterator[Process]:
    """dpdk-testpmd on both sockets, forwarding during the block."""
    devices = (f"--vdev net_memif{n},role={role},socket={it}" for n, it in enumerate(SOCKETS))
    line = (
        "stdbuf -oL dpdk-testpmd --no-huge -m 256 --no-pci --no-shconf --no-telemetry"
        f" --lcores (0,1)@{cpu} {' '.join(devices)} -- --interactive --no-mlockall"
        f" --disable-link-check --no-flush-rx --total-num-mbufs=8192 {options}"
    )
    pipe, merged = subprocess.PIPE, subprocess.STDOUT
    command = place.command(*line.split())
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=merged, text=True) as process:
        try:
            say(process, "start")
            yield process
        finally:
            process.kill()


def returned(load: Process) -> tuple[int, float]:
    """How many frames have come back, and when that was asked."""
    now, counts = time.monotonic(), say(load, "show port stats all")
    return sum(map(int, re.findall(r"RX-packets: *(\d+)", counts))), now


def round_trip(tools: Tools) -> float:
    probe = tools.fairwire("bench", "sched", "--mode", "pipeline", "--seconds", 0.01)[0]
    return float(probe["core_rtt_ns"][-1])


def measure(tools: Tools, role: str, queue: str | None) -> Result:
    """The rate through fairwire with this queue in each class, or else through testpmd."""
    load_cpu, cpu = two_cpus()
    before = round_trip(tools)
    with ExitStack() as stack:
        place = stack.enter_context(namespace(tools))
        forwarder: AbstractContextManager[Process]
        if queue:
            ends = [f"memif:@{socket},role={role}" for socket in SOCKETS]
            link = {"between": ends, "rate": "100gbit", "queue": queue, "cpus": [cpu]}
            forwarder = shaper(tools, place, CLASS_TABLES, **link)
        else:
            forwarder = testpmd(place, cpu, role, "--forward-mode=io")
        other = "client" if role == "server" else "server"
        flood = testpmd(place, load_cpu, other, f"--forward-mode=flowgen --flowgen-flows={CLASSES}")
        # DPDK's client calls only once, so the server goes first.
        if role == "server":
            _, load = stack.enter_context(forwarder), stack.enter_context(flood)
        else:
            load, _ = stack.enter_context(flood), stack.enter_context(forwarder)
        time.sleep(SETTLE_SECONDS)
        first, start = returned(load)
        time.sleep(tools.seconds)
        last, end = returned(load)
    return {
        "mpps": (last - first) / (end - start) / 1e6,
        "core_rtt_ns": [before, round_trip(tools)],
    }


def rows(tools: Tools) -> Iterator[Row]:
    tools.require("dpdk-testpmd", "stdbuf")
    for role in ("server", "client"):
        queues = ("fq-codel", "fifo")
        results = tools.alternate({it: partial(measure, tools, role, it) for it in (*queues, None)})
        for queue in queues:
            for cores, rate, theirs in paired(results[queue], results[None]):
                yield Row(
                    f"memif {role}, qfq+, {CLASSES} classes, {queue}, {cores}",
                    "in memory",
                    rate,
                    "Mpps",
                    "dpdk-testpmd",
                    theirs,
                    at_least=None if cores == "unlike" else 0.9,
                )
