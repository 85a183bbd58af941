"""Each command's time and peak memory, on small and large inputs. A lower ratio is better.

The inputs take 5 GB of a temporary folder. Those that take seconds are run once.
"""

import os
import pty
import subprocess
import tempfile
import termios
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .harness import Result, Row, Tools, median
from .migration import libreqos_files, tc_files
from .network import Namespace, cpu_percent, namespace, running

Command = Sequence[object]
MANY, MOST = 100_000, 1_000_000
# As many classes as `tc` lists in a few seconds.
PEERED = 10_000


@dataclass(frozen=True)
class Desk:
    """The folder of inputs, and the means to time commands on them."""

    tools: Tools
    folder: Path

    def generated(self, subscribers: int, *kind: object) -> Path:
        file = self.folder / "-".join(map(str, (subscribers, *kind)))
        if not file.exists():
            self.tools.run(self.tools.cargo("inputs"), file, "--subscribers", subscribers, *kind)
        return file

    def tree(self, subscribers: int, depth: int = 3) -> Path:
        return self.generated(subscribers, "tree", depth)

    def fairwire(self, *arguments: object) -> Command:
        return [self.tools.cargo("fairwire"), "--quiet", *arguments]

    def once(self, command: Command) -> Result:
        """A child of this process would start with this process's peak, so `time` measures it."""
        peak = self.folder / "peak"
        words = [str(word) for word in ("time", "-f", "%M", "-o", peak, *command)]
        start = time.perf_counter()
        subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        return {"ms": (time.perf_counter() - start) * 1e3, "mib": int(peak.read_text()) / 1024}

    def cost(self, command: Command) -> Result:
        runs = [self.once(command)]
        if runs[0]["ms"] < 300:
            runs += [self.once(command) for _ in range(self.tools.rounds - 1)]
        return {name: median(runs, name) for name in ("ms", "mib")}


def row(measure: str, ours: Result, peer: str, theirs: Result, most: float | None = None) -> Row:
    note = f"{ours['mib']:.0f} MiB, beside {theirs['mib']:.0f}"
    return Row(measure, "command", ours["ms"], "ms", peer, theirs["ms"], at_most=most, note=note)


def grown(measure: str, large: Result, small: Result) -> Row:
    """Ten times the classes may cost half as much again for each, in time: caches hold fewer."""
    tenfold = {name: 10 * figure for name, figure in small.items()}
    return row(f"{measure}, {MOST:,} subscribers", large, f"10 x {MANY:,}", tenfold, 1.5)


def files(desk: Desk) -> Iterator[Row]:
    parse = "import sys, tomllib; tomllib.load(open(sys.argv[1], 'rb'))"
    commands: dict[str, list[str]] = {"check": [], "which": ["10.0.0.0"], "bounds": []}

    def cost(name: str, tree: Path) -> Result:
        return desk.cost(desk.fairwire(name, tree, *commands[name]))

    for count, depth, peer, baseline in (
        (1, 1, "cat", ["cat"]),
        (PEERED, 3, "Python's tomllib", ["python3", "-c", parse]),
    ):
        tree = desk.tree(count, depth)
        theirs = desk.cost([*baseline, tree])
        for name in commands:
            yield row(f"{name}, {count:,} subscriber(s)", cost(name, tree), peer, theirs)
    for name in commands:
        shallow, deep = cost(name, desk.tree(MANY)), cost(name, desk.tree(MANY, 16))
        yield row(f"{name}, {MANY:,} in 16 levels, twice the classes", deep, "3 levels", shallow, 2)
    # At this size `which` costs what `check` does, which the group `subscribers` times.
    yield grown("bounds", cost("bounds", desk.tree(MOST)), cost("bounds", desk.tree(MANY)))

    for write in (libreqos_files, tc_files):
        command = desk.fairwire("import", *write(desk.folder, PEERED))
        imported = desk.folder / "imported"
        imported.write_bytes(subprocess.check_output([str(word) for word in command]))
        measure = f"import {command[3]}, {PEERED:,} subscribers"
        yield row(measure, desk.cost(command), "check of it", cost("check", imported))


def captures(desk: Desk) -> Iterator[Row]:
    def copy(capture: Path, to: Path) -> Result:
        return desk.cost(["tcpdump", "-Z", "root", "-r", capture, "-w", to])

    def simulate(tree: Path, capture: Path, *options: object) -> Result:
        return desk.cost(desk.fairwire("simulate", tree, capture, *options))

    def inspect(capture: Path, *options: object) -> Result:
        return desk.cost(desk.fairwire("inspect", capture, *options))

    def beside_ndpi(size: str, capture: Path) -> Row:
        theirs = desk.cost(["ndpiReader", "-q", "-i", capture])
        return row(f"inspect, {size}", inspect(capture), "ndpiReader", theirs, 0.5)

    nowhere, out = Path(os.devnull), desk.folder / "out"
    small = desk.generated(1, "capture", 20, 1000, 0.1)
    read = copy(small, nowhere)
    yield row("simulate, 1,000 frames", simulate(desk.tree(1, 1), small), "tcpdump -r", read)
    yield beside_ndpi("1,000 frames", small)

    large = desk.generated(MANY, "capture", MANY, 2_700_000, 2)
    read, plain = copy(large, nowhere), simulate(desk.tree(MANY), large)
    for shape, ours in (
        ("1 subscriber", simulate(desk.tree(1, 1), large)),
        (f"{MANY:,} subscribers", plain),
        (f"{MANY:,} in 16 levels", simulate(desk.tree(MANY, 16), large)),
    ):
        yield row(f"simulate, 2 GB, {shape}", ours, "tcpdump -r", read)
    plotted = simulate(desk.tree(MANY), large, "--plot", out)
    yield row(f"simulate --plot, 2 GB, {MANY:,} subscribers", plotted, "no plot", plain)
    # In a virtual machine the first to use fresh pages pays for them, so neither is to be that one.
    copy(large, out)
    out.unlink()
    written = simulate(desk.tree(1, 1), large, "--write", out)
    out.unlink()
    yield row("simulate --write, 2 GB, 1 subscriber", written, "tcpdump -r -w", copy(large, out))
    out.unlink()
    yield beside_ndpi(f"2 GB, {MANY:,} flows", large)
    large.unlink()

    tenth = desk.generated(MANY, "capture", MANY, 2 * MANY, 0.1)
    flood = desk.generated(MOST, "capture", MOST, 2 * MOST, 1)
    ours = simulate(desk.tree(MOST), flood)
    yield grown("simulate, a flow each", ours, simulate(desk.tree(MANY), tenth))
    yield grown("inspect, a flow each", inspect(flood), inspect(tenth))
    yield grown("inspect --json, a flow each", inspect(flood, "--json"), inspect(tenth, "--json"))


def watch(desk: Desk, place: Namespace) -> Result:
    """The wait for top's first screen, and the CPU that each second's refresh then takes."""
    outer, inner = pty.openpty()
    termios.tcsetwinsize(inner, (40, 160))
    start = time.perf_counter()
    command = place.command(*desk.fairwire("top"))
    with subprocess.Popen(command, stdin=inner, stdout=inner, text=True) as top:
        os.close(inner)
        screen = b""
        while b"quit" not in screen:
            screen += os.read(outer, 1 << 16)
        first = (time.perf_counter() - start) * 1e3
        # Two refreshes fall in this time.
        refresh = cpu_percent(top, 2.4) / 100 * 2400 / 2
        result = {"ms": first, "refresh": refresh, "mib": peak_mib(top.pid)}
        top.terminate()
    os.close(outer)
    return result


def peak_mib(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def served(desk: Desk, place: Namespace, tree: Path) -> dict[str, Result]:
    """What a daemon takes to start, to be read and to reload. Its own memory counts but for reads."""
    start = time.perf_counter()
    command = place.command(desk.tools.cargo("fairwire"), "run", tree)
    with running(*command, stderr=subprocess.PIPE) as daemon:
        if not any("shaping" in line for line in daemon.stderr or ()):
            raise RuntimeError(f"fairwire did not run {tree}")
        costs = {"run": {"ms": (time.perf_counter() - start) * 1e3, "mib": peak_mib(daemon.pid)}}
        costs["status"] = desk.once(place.command(*desk.fairwire("status")))
        reload = desk.once(place.command(*desk.fairwire("reload")))
        costs["reload"] = {**reload, "mib": peak_mib(daemon.pid)}
        costs["top"] = watch(desk, place)
        costs["top's refresh"] = {**costs["top"], "ms": costs["top"]["refresh"]}
    return costs


def htb(desk: Desk, place: Namespace, count: int) -> dict[str, Result]:
    """The same jobs for one direction of a flat HTB without filters. The kernel's memory is left out."""
    costs, script = {}, desk.folder / "batch"
    place.run("tc qdisc add dev lan0 root handle 1: htb")
    for job, verb in (("run", "add"), ("reload", "change")):
        line = f"class {verb} dev lan0 parent 1: classid 1:{{:x}} htb rate 2mbit ceil 50mbit\n"
        script.write_text("".join(map(line.format, range(1, count + 1))))
        costs[job] = desk.once(place.command("tc", "-batch", script))
    shown = desk.once(place.command("tc", "-s", "class", "show", "dev", "lan0"))
    place.run("tc qdisc del dev lan0 root")
    return {"status": shown, "top": shown, "top's refresh": shown, **costs}


def daemons(desk: Desk) -> Iterator[Row]:
    with namespace(desk.tools) as place, namespace(desk.tools) as beyond:
        for name in ("wan0", "lan0"):
            place.join(name, beyond, name)
        for count, depth in ((1, 1), (PEERED, 3)):
            theirs = htb(desk, place, count)
            for job, ours in served(desk, place, desk.tree(count, depth)).items():
                yield row(f"{job}, {count:,} subscriber(s)", ours, "tc", theirs[job])
        many, most = (served(desk, place, desk.tree(count)) for count in (MANY, MOST))
        # The daemon keeps a reading of so many for nine seconds, so no refresh was seen.
        del most["top's refresh"]
        for job in most:
            yield grown(job, most[job], many[job])
        refresh = many["top's refresh"]
        yield row(f"top's refresh, {MANY:,} subscribers", refresh, "status", many["status"])


def rows(tools: Tools) -> Iterator[Row]:
    tools.require("time", "tcpdump", "ndpiReader", "tc")
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(tools, Path(folder))
        yield from files(desk)
        yield from captures(desk)
        yield from daemons(desk)
