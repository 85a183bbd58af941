"""Imported HTB trees beside the kernel's HTB on the same traffic, and the time that imports take.

Each leaf is offered the whole link's rate. The error is that of the leaf that differs most.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .harness import Row, Tools
from .network import shaper
from .wire import Wire, result, wire

LINK_BITS = 20_000_000
FRAME = 500
OTHER_FRAME = 1250
SETTLE_SECONDS = 0.4
SECONDS = 1.5


@dataclass(frozen=True)
class Tree:
    # Parent, class and HTB's options. A leaf's minor number is also its port.
    classes: tuple[tuple[int, int, str], ...]
    busy: tuple[int, ...]

    def script(self) -> str:
        # A late timer costs HTB rate unless it has a burst. The settling time uses that up.
        htb = "burst 15k cburst 15k"
        lines = [
            "qdisc add dev lan0 root handle 1: htb r2q 100",
            f"class add dev lan0 parent 1: classid 1:1 htb rate {LINK_BITS} {htb}",
        ]
        for parent, minor, options in self.classes:
            lines.append(
                f"class add dev lan0 parent 1:{parent} classid 1:{minor} htb {options} {htb}"
            )
        for port in self.busy:
            lines.append(
                "filter add dev lan0 parent 1: prio 1 protocol ip"
                f" u32 match ip dport {port} 0xffff flowid 1:{port}"
            )
        return "".join(f"tc {line}\n" for line in lines)


NESTED = (
    (1, 2, "rate 6mbit ceil 20mbit"),
    (1, 3, "rate 4mbit ceil 20mbit"),
    (2, 11, "rate 1mbit ceil 20mbit"),
    (2, 12, "rate 2mbit ceil 20mbit"),
    (3, 13, "rate 1mbit ceil 20mbit"),
    (3, 14, "rate 1mbit ceil 20mbit"),
)
BY_RATE = (
    (1, 11, "rate 1mbit ceil 20mbit"),
    (1, 12, "rate 3mbit ceil 20mbit"),
    (1, 13, "rate 4mbit ceil 6mbit"),
    (1, 14, "rate 2mbit"),
)
TREES = {
    "lending by rate, with ceilings": Tree(BY_RATE, (11, 12, 13, 14)),
    "the same, with one leaf idle": Tree(BY_RATE, (11, 13, 14)),
    "lending by quantum": Tree(
        (
            (1, 11, "rate 6mbit ceil 20mbit quantum 1500"),
            (1, 12, "rate 1mbit ceil 20mbit quantum 6000"),
        ),
        (11, 12),
    ),
    "priorities": Tree(
        (
            (1, 11, "rate 2mbit ceil 8mbit prio 0"),
            (1, 12, "rate 2mbit ceil 20mbit prio 1"),
            (1, 13, "rate 3mbit ceil 20mbit prio 2"),
        ),
        (11, 12, 13),
    ),
    "two levels": Tree(NESTED, (11, 12, 13, 14)),
    "two levels, with priorities across them": Tree(
        (
            (1, 2, "rate 2mbit ceil 20mbit"),
            (1, 3, "rate 2mbit ceil 20mbit"),
            (2, 11, "rate 1mbit ceil 4mbit prio 0"),
            (2, 12, "rate 1mbit ceil 20mbit prio 2"),
            (3, 13, "rate 1mbit ceil 20mbit prio 1"),
            (3, 14, "rate 1mbit ceil 20mbit prio 2"),
        ),
        (11, 12, 13, 14),
    ),
    "two levels, with one leaf idle and no spare rate within": Tree(
        (
            (1, 2, "rate 1mbit ceil 20mbit"),
            (1, 3, "rate 2mbit ceil 20mbit"),
            (2, 11, "rate 1mbit ceil 20mbit"),
            (2, 12, "rate 8bit ceil 20mbit quantum 5000"),
            *NESTED[4:],
        ),
        (11, 13, 14),
    ),
    "two levels, with one leaf idle": Tree(NESTED, (11, 13, 14)),
}


def leaf_rates(tools: Tools, net: Wire, ports: tuple[int, ...], frame: int) -> list[float]:
    """The Mbit/s that arrive for each port."""
    traffic = tools.cargo("traffic")
    offered = len(ports) * LINK_BITS / 8 / frame
    send = f"send --len {frame} --rate {offered} {' '.join(map(str, ports))}"
    net.start(net.sender, f"{traffic} eth0 --milliseconds 10000 {send}")
    time.sleep(SETTLE_SECONDS)
    line = f"{traffic} eth0 --milliseconds {SECONDS * 1000:.0f} count"
    counted = result(net.start(net.receiver, line))
    frames = (counted["frames"].get(str(port), 0) for port in ports)
    return [count * frame * 8e-6 / counted["seconds"] for count in frames]


def kernel_rates(tools: Tools, tree: Tree, frame: int) -> list[float]:
    with wire(tools) as net:
        net.bridge()
        subprocess.run(net.middle.command("sh", "-ec", tree.script()), check=True)
        return leaf_rates(tools, net, tree.busy, frame)


def imported_rates(tools: Tools, folder: Path, tree: Tree) -> list[float]:
    script = folder / "shape.sh"
    script.write_text(tree.script())
    config = tools.fairwire("--quiet", "import", "tc", script)[0]["config"]
    # All that follows the interface's name is kept as it was imported.
    _, _, rest = config.partition('egress = "lan0"')
    with wire(tools) as net, shaper(tools, net.middle, rest, between=["wan0", "lan0"]):
        return leaf_rates(tools, net, tree.busy, FRAME)


def difference(name: str, rates: list[float], htb: list[float], at_most: float | None) -> Row:
    error = max(abs(a / b - 1) for a, b in zip(rates, htb, strict=True))
    note = "Mbit/s: {}; HTB {}".format(*(", ".join(f"{r:.2f}" for r in it) for it in (rates, htb)))
    return Row(name, "on veth", 100 * error, "%", at_most=at_most, note=note)


def address(subscriber: int) -> str:
    return f"10.{subscriber >> 16}.{subscriber >> 8 & 255}.{subscriber & 255}"


def libreqos_files(folder: Path, count: int) -> list[object]:
    """Two hundred subscribers on each access point."""
    node = {"downloadBandwidthMbps": 1000, "uploadBandwidthMbps": 500}
    (folder / "network.json").write_text(json.dumps({f"AP {n}": node for n in range(count // 200)}))
    with (folder / "devices.csv").open("w") as file:
        file.write(
            "Circuit ID,Circuit Name,Device ID,Device Name,Parent Node,MAC,IPv4,IPv6,"
            "Download Min Mbps,Upload Min Mbps,Download Max Mbps,Upload Max Mbps,Comment\n"
        )
        for n in range(count):
            addresses = f"{address(n)},2001:db8:{n >> 8:x}:{n & 255:x}00::/56"
            file.write(
                f'{n},"{n} Mill Lane, Hill",{n},router,AP {n // 200},,{addresses},1,0.5,100,20,\n'
            )
    return ["libreqos", folder / "devices.csv", folder / "network.json"]


def tc_files(folder: Path, count: int) -> list[object]:
    """A qdisc has room for 65,535 classes, so every 4,096 subscribers have their own."""
    with (folder / "shape.sh").open("w") as file:
        file.write("tc qdisc add dev eth0 root handle 1: htb default 2\n")
        for n in range(count):
            major, minor = f"{2 + (n >> 12):x}", f"{1 + (n & 4095):x}"
            if n & 4095 == 0:
                file.write(
                    f"tc class add dev eth0 parent 1: classid 1:{major} htb rate 10gbit\n"
                    f"tc qdisc add dev eth0 parent 1:{major} handle {major}: htb default 1\n"
                    f"tc filter add dev eth0 parent 1: prio 1 u32 match ip dst {address(n)}/20"
                    f" flowid 1:{major}\n"
                )
            file.write(
                f"tc class add dev eth0 parent {major}: classid {major}:{minor} htb rate 2mbit\n"
                f"tc filter add dev eth0 parent {major}: protocol ip prio 1"
                f" flower dst_ip {address(n)} classid {major}:{minor}\n"
            )
    return ["tc", folder / "shape.sh"]


def scaling(
    tools: Tools, folder: Path, write: Callable[[Path, int], list[object]]
) -> Iterator[Row]:
    """The time includes loading the result, which the command does to check it."""
    each = []
    for count in (100_000, 1_000_000):
        arguments = [str(word) for word in write(folder, count)]
        command = [str(tools.cargo("fairwire")), "--quiet", "import", *arguments]
        start = time.monotonic()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        seconds = time.monotonic() - start
        each.append(seconds / count * 1e6)
        yield Row(f"import {arguments[0]}, {count:,} subscribers", "command", seconds, "s")
    measure = f"import {arguments[0]}, time for each of 1,000,000"
    yield Row(measure, "command", each[1], "us", "of 100,000", each[0], at_most=1.5)


def rows(tools: Tools) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for write in (libreqos_files, tc_files):
            yield from scaling(tools, folder, write)
        tools.require("tc")
        for title, tree in TREES.items():
            htb = kernel_rates(tools, tree, FRAME)
            yield difference(f"HTB, {title}: error", imported_rates(tools, folder, tree), htb, 2)
        other = kernel_rates(tools, tree, OTHER_FRAME)
        yield difference(f"HTB against itself there, with {OTHER_FRAME} bytes", other, htb, None)
