"""Private network namespaces, and the programs that are measured in them."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .harness import Tools, Unavailable

Process = subprocess.Popen[str]


@contextmanager
def running(*command: object, stderr: int | None = None) -> Iterator[Process]:
    """A process whose output is piped, and that is ended with the block."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def cpu_percent(process: Process, seconds: float) -> float:
    """How much of a core all the threads of a process use over the next `seconds`."""

    def used() -> int:
        threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads)

    before, start = used(), time.monotonic_ns()
    time.sleep(seconds)
    return 100 * (used() - before) / (time.monotonic_ns() - start)


@dataclass(frozen=True)
class Namespace:
    """A network namespace with no name, held by a process that sleeps in it."""

    holder: int

    def command(self, *words: object) -> list[str]:
        return ["nsenter", f"--net=/proc/{self.holder}/ns/net", *map(str, words)]

    def run(self, line: str) -> str:
        return subprocess.check_output(self.command(*line.split()), text=True)

    def received(self, interface: str) -> int:
        """The frames that an interface has received."""
        lines = Path(f"/proc/{self.holder}/net/dev").read_text().splitlines()
        rows = (line.partition(":") for line in lines)
        return next(int(counts.split()[1]) for name, _, counts in rows if name.strip() == interface)

    def join(self, name: str, other: "Namespace", peer: str) -> None:
        """Makes a veth pair from `name` here to `peer` there, and brings it up."""
        self.run(f"ip link add {name} up type veth peer name {peer} netns {other.holder}")
        other.run(f"ip link set {peer} up")


@contextmanager
def namespace(tools: Tools) -> Iterator[Namespace]:
    """A new namespace, with IPv6 off so that its interfaces stay silent."""
    tools.require("unshare", "nsenter", "ip")
    if os.geteuid() != 0:
        raise Unavailable("run as root")
    script = "echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6; echo; exec sleep 3600"
    with running("unshare", "--net", "sh", "-c", script) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise Unavailable("allow network namespaces")
        yield Namespace(holder.pid)


@contextmanager
def shaper(
    tools: Tools, place: Namespace, classes: str = "", /, **link: object
) -> Iterator[Process]:
    """`fairwire run` in a namespace, with these keys under [link], then `classes`."""
    with started(place.command(tools.cargo("fairwire")), classes, link) as process:
        yield process


@contextmanager
def started(
    fairwire: Sequence[object], classes: str, link: Mapping[str, object]
) -> Iterator[Process]:
    """The command `fairwire`, told to run a configuration. It forwards during the block."""
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        keys = [f"{key} = {json.dumps(value)}" for key, value in link.items()]
        print("[link]", *keys, classes, sep="\n", file=config, flush=True)
        with running(*fairwire, "run", config.name, stderr=subprocess.PIPE) as process:
            log = ""
            while "shaping" not in log:
                if not (process.stderr and (line := process.stderr.readline())):
                    raise RuntimeError(f"fairwire run ended: {log}")
                log += line
            yield process
