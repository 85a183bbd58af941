"""Three private network namespaces in a row, with a shaper in the middle one.

sender (eth0) --- (wan0) middle (lan0) --- (eth0) receiver
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .harness import Result, Unavailable

RECEIVER = "10.0.0.2"

# Where bench/traffic addresses its frames.
SINK_MAC = "02:00:00:00:00:02"


@contextmanager
def process(*command: object, errors: int | None = None) -> Iterator[subprocess.Popen[str]]:
    """A program that is stopped, if it still runs, at the end of the block."""
    words = [str(word) for word in command]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=errors, text=True) as child:
        try:
            yield child
        finally:
            child.terminate()


def result(child: subprocess.Popen[str]) -> Result:
    """The JSON object that a program prints before it ends."""
    output, _ = child.communicate()
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args, output)
    return dict(json.loads(output))


@dataclass(frozen=True)
class Host:
    """A network namespace, by the process that holds it."""

    pid: int

    def command(self, line: str) -> list[str]:
        return ["nsenter", "--net", "--target", str(self.pid), *line.split()]

    def run(self, line: str) -> str:
        return subprocess.check_output(self.command(line), text=True)

    def received(self, interface: str) -> int:
        """The frames that an interface has received."""
        for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines():
            name, _, counters = line.partition(":")
            if name.strip() == interface:
                return int(counters.split()[1])
        raise LookupError(interface)


@contextmanager
def host() -> Iterator[Host]:
    with process("unshare", "--net", "sh", "-c", "echo && exec cat") as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise Unavailable("run as root, to make network namespaces")
        yield Host(holder.pid)


@dataclass(frozen=True)
class Wire:
    sender: Host
    middle: Host
    receiver: Host
    stack: ExitStack

    def start(self, where: Host, line: str) -> subprocess.Popen[str]:
        """A program that runs no longer than the wire lasts."""
        return self.stack.enter_context(process(*where.command(line)))

    def bridge(self) -> None:
        self.middle.run("ip link add br0 type bridge")
        # Otherwise br_netfilter slows the bridge.
        self.middle.run("sysctl --ignore net.bridge.bridge-nf-call-iptables=0")
        for name in ("wan0", "lan0"):
            self.middle.run(f"ip link set {name} master br0")
        self.middle.run("ip link set br0 up")
        self.middle.run(f"bridge fdb add {SINK_MAC} dev lan0 master static")

    def htb(self, rate: str, weights: Mapping[int, int]) -> None:
        """A bridge with HTB towards the receiver, and a class for each destination port."""
        self.bridge()
        lines = [
            "qdisc add dev lan0 root handle 1: htb default 2",
            f"class add dev lan0 parent 1: classid 1:1 htb rate {rate} quantum 65536",
        ]
        # tc's own burst is too small for HTB to reach a rate of gigabits.
        burst = "burst 1m cburst 1m" if rate.endswith("gbit") else ""
        lines[1] += f" {burst}"
        for minor, (port, weight) in enumerate({0: 1, **weights}.items(), start=2):
            lines.append(
                f"class add dev lan0 parent 1:1 classid 1:{minor} htb rate {rate} {burst}"
                f" quantum {65536 * weight}"
            )
            if port:
                lines.append(
                    "filter add dev lan0 parent 1: protocol ip"
                    f" u32 match ip dport {port} 0xffff flowid 1:{minor}"
                )
        for line in lines:
            self.middle.run(f"tc {line}")

    def fairwire(self, binary: Path, io: str, rate: str, weights: Mapping[int, int]) -> None:
        """`fairwire run` with its defaults, and a class for each destination port."""
        config = Path(self.stack.enter_context(tempfile.TemporaryDirectory())) / "link.toml"
        config.write_text(
            f'[link]\nbetween = ["wan0", "lan0"]\nrate = "{rate}"\nio = "{io}"\n'
            + "".join(
                f'[[class]]\nname = "{port}"\nweight = {weight}\nmatch = [{{ dst_port = {port} }}]\n'
                for port, weight in weights.items()
            )
        )
        command = (*self.middle.command(""), binary, "run", config)
        daemon = self.stack.enter_context(process(*command, errors=subprocess.PIPE))
        # Its summary needs a reader until it has ended.
        self.stack.callback(daemon.communicate)
        self.stack.callback(daemon.terminate)
        log = ""
        for line in daemon.stderr or ():
            if line.startswith("shaping"):
                return
            log += line
        raise Unavailable(log.strip())

    def serve(self, port: int) -> None:
        """Starts an iperf3 server on the receiver."""
        command = self.receiver.command(f"iperf3 --server --port {port} --forceflush -i 0")
        server = self.stack.enter_context(process(*command, errors=subprocess.DEVNULL))
        next(line for line in server.stdout or () if "listening" in line)


@contextmanager
def wire() -> Iterator[Wire]:
    with ExitStack() as stack:
        sender, middle, receiver = (stack.enter_context(host()) for _ in range(3))
        for end, name, address in ((sender, "wan0", "10.0.0.1"), (receiver, "lan0", RECEIVER)):
            middle.run(f"ip link add {name} up type veth peer name eth0 netns {end.pid}")
            end.run(f"ip address add {address}/24 dev eth0")
            end.run("ip link set eth0 up")
        while middle.run("ip link").count("state UP") < 2:
            time.sleep(0.01)
        yield Wire(sender, middle, receiver, stack)


def busy_seconds() -> float:
    """The time that all CPUs together have spent neither idle nor stolen."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
