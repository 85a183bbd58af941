"""Three private network namespaces in a row, with a shaper in the middle one.

sender (eth0) --- (wan0) middle (lan0) --- (eth0) receiver
"""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .harness import Result, Tools
from .network import Namespace, Process, namespace, running, shaper

RECEIVER = "10.0.0.2"

# Where bench/traffic addresses its frames.
SINK_MAC = "02:00:00:00:00:02"


def result(child: Process) -> Result:
    """The JSON object that a program prints before it ends."""
    output, _ = child.communicate()
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args, output)
    return dict(json.loads(output))


def classes(weights: Mapping[int, int]) -> str:
    """A class of fairwire's for each destination port."""
    return "".join(
        f'[[class]]\nname = "{port}"\nweight = {weight}\nmatch = [{{ dst_port = {port} }}]\n'
        for port, weight in weights.items()
    )


def route_by_cubic(sender: Namespace, interface: str) -> None:
    """A socket that starts under BBR keeps its pacing timers when iperf3 then asks for cubic."""
    sender.run(f"ip route add {RECEIVER} dev {interface} congctl cubic")


@dataclass(frozen=True)
class Wire:
    sender: Namespace
    middle: Namespace
    receiver: Namespace
    stack: ExitStack

    def start(self, where: Namespace, line: str, stderr: int | None = None) -> Process:
        """A program that runs no longer than the wire lasts."""
        return self.stack.enter_context(running(*where.command(*line.split()), stderr=stderr))

    def address_ends(self) -> None:
        self.sender.run("ip address add 10.0.0.1/24 dev eth0")
        self.receiver.run(f"ip address add {RECEIVER}/24 dev eth0")
        route_by_cubic(self.sender, "eth0")

    def bridge(self) -> None:
        self.middle.run("ip link add br0 type bridge")
        # Otherwise br_netfilter slows the bridge.
        self.middle.run("sysctl --ignore net.bridge.bridge-nf-call-iptables=0")
        for name in ("wan0", "lan0"):
            self.middle.run(f"ip link set {name} master br0")
        self.middle.run("ip link set br0 up")
        self.middle.run(f"bridge fdb add {SINK_MAC} dev lan0 master static")

    def htb(self, rate: str, weights: Mapping[int, int]) -> None:
        """A bridge with HTB towards the receiver."""
        self.bridge()
        self.add_htb(rate, weights)

    def add_htb(self, rate: str, weights: Mapping[int, int]) -> None:
        """HTB on lan0, with a class for each destination port."""
        # tc's own burst is too small for HTB to reach a rate of gigabits.
        limit = f"rate {rate} burst 1m cburst 1m" if rate.endswith("gbit") else f"rate {rate}"
        lines = [
            "qdisc add dev lan0 root handle 1: htb default 2",
            f"class add dev lan0 parent 1: classid 1:1 htb {limit} quantum 65536",
        ]
        for minor, (port, weight) in enumerate({0: 1, **weights}.items(), start=2):
            lines.append(
                f"class add dev lan0 parent 1:1 classid 1:{minor} htb {limit}"
                f" quantum {65536 * weight}"
            )
            if port:
                lines.append(
                    "filter add dev lan0 parent 1: protocol ip"
                    f" u32 match ip dport {port} 0xffff flowid 1:{minor}"
                )
        for line in lines:
            self.middle.run(f"tc {line}")

    def fairwire(self, tools: Tools, io: str, rate: str, weights: Mapping[int, int]) -> None:
        """`fairwire run` with its defaults, and a class for each destination port."""
        keys = {"between": ["wan0", "lan0"], "rate": rate, "io": io}
        self.stack.enter_context(shaper(tools, self.middle, classes(weights), **keys))

    def serve(self, port: int) -> None:
        """Starts an iperf3 server on the receiver."""
        line = f"iperf3 --server --port {port} --forceflush --interval 0"
        server = self.start(self.receiver, line, stderr=subprocess.DEVNULL)
        next(line for line in server.stdout or () if "listening" in line)


@contextmanager
def wire(tools: Tools) -> Iterator[Wire]:
    with ExitStack() as stack:
        sender, middle, receiver = (stack.enter_context(namespace(tools)) for _ in range(3))
        middle.join("wan0", sender, "eth0")
        middle.join("lan0", receiver, "eth0")
        link = Wire(sender, middle, receiver, stack)
        link.address_ends()
        while middle.run("ip link").count("state UP") < 2:
            time.sleep(0.01)
        yield link


def busy_seconds() -> float:
    """The time that all CPUs together have spent neither idle nor stolen."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
