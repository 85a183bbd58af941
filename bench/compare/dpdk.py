"""`fairwire run` between two of DPDK's virtual devices, against the same forwarder on rte_sched."""

# net_pcap replays 64-byte frames of 64 classes as fast as they are taken, and net_null frees what
# is sent. Each program has one CPU, the same, and the devices' work is part of its own.

import json
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

from .fast_ports import CLASS_TABLES, CLASSES, NETWORK, two_cpus
from .harness import TARGET, Result, Row, Tools, median
from .network import started

SINK = "net_null0,no-rx=1"

# The first has the target: rte_sched's queues are plain too.
SETTINGS = (("qfq+", "fifo"), ("drr", "fifo"), ("qfq+", "fq-codel"))


def capture() -> bytes:
    """A pcap file with a datagram for each class."""
    records = struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for n in range(CLASSES):
        ends = IPv4Address("10.254.0.0").packed + IPv4Address(f"{NETWORK}.{n}").packed
        ip = struct.pack("!BBHIBBH", 0x45, 0, 46, 0, 64, 17, 0) + ends
        frame = bytes([2] * 12) + b"\x08\x00" + ip + struct.pack("!HHHH18x", 1000, 1001, 26, 0)
        records += struct.pack("=IIII", 0, 0, len(frame), len(frame)) + frame
    return records


def program(tools: Tools) -> Path:
    line = "cargo build --quiet --release --workspace --bins --features fairwire/dpdk"
    tools.build(*line.split())
    return TARGET / "release" / "fairwire"


def ours(tools: Tools, source: str, cpu: int, algorithm: str, queue: str) -> Result:
    link = {
        "between": [f"dpdk:{source}", f"dpdk:{SINK}"],
        "rate": "400gbit",
        "algorithm": algorithm,
        "queue": queue,
        "cpus": [cpu],
    }
    with started([program(tools), "--json"], CLASS_TABLES, link) as process:
        start = time.monotonic()
        # Starting and stopping are in the count, so the run is longer than others.
        time.sleep(3 * tools.seconds)
        process.send_signal(signal.SIGINT)
        seconds = time.monotonic() - start
        output, log = process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args, log)
    sent = [row["packets"] for row in map(json.loads, output.splitlines()) if "packets" in row]
    if len(sent) != CLASSES:
        raise RuntimeError(f"{len(sent)} classes had traffic")
    return {"mpps": sum(sent) / seconds / 1e6}


def theirs(tools: Tools, source: str, cpu: int, scheduler: str) -> Result:
    peer = ("taskset", "--cpu-list", cpu, tools.dpdk("forward_peer"))
    options = ("--from", source, "--to", SINK, "--classes", CLASSES, "--seconds", tools.seconds)
    return tools.run(*peer, *options, "--scheduler", scheduler)[0]


def rows(tools: Tools) -> Iterator[Row]:
    tools.dpdk("forward_peer")
    _, cpu = two_cpus()
    with tempfile.NamedTemporaryFile(suffix=".pcap", buffering=0) as file:
        file.write(capture())
        source = f"net_pcap0,rx_pcap={file.name},infinite_rx=1"
        runs: dict[str, Callable[[], Result]] = {
            ", ".join(it): partial(ours, tools, source, cpu, *it) for it in SETTINGS
        }
        peers = {it: partial(theirs, tools, source, cpu, it) for it in ("rte_sched", "none")}
        results = tools.alternate({**runs, **peers})
    for index, name in enumerate(runs):
        yield Row(
            f"DPDK devices, {CLASSES} classes, {name}, one core",
            "in memory",
            median(results[name]),
            "Mpps",
            "rte_sched",
            median(results["rte_sched"]),
            at_least=None if index else 2,
        )
    yield Row("the same devices with no scheduler", "in memory", median(results["none"]), "Mpps")
