"""Builds and runs the programs that are compared, and holds the rows that come of it."""

import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()

# A cache line's round trip between two cores is about 100 ns or about 450 ns.
FAR_NS = 250

Result = dict[str, Any]
Regime = Literal["near", "far"]
Key = TypeVar("Key")


class Unavailable(Exception):
    """A program or a privilege is missing. The message says how to get it."""


@dataclass(frozen=True)
class Row:
    """One figure. A target applies to the ratio if there is a peer, and else to the figure."""

    measure: str
    where: Literal["in memory", "on veth", "simulated", "modelled", "command"]
    ours: float
    unit: str
    peer: str | None = None
    theirs: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        if self.theirs is None:
            return None
        return self.ours / self.theirs if self.theirs else float("inf")

    @property
    def met(self) -> bool | None:
        value = self.ours if self.ratio is None else self.ratio
        if self.at_least is not None and value < self.at_least:
            return False
        if self.at_most is not None and value > self.at_most:
            return False
        return None if self.at_least is None and self.at_most is None else True

    def fields(self) -> Result:
        return {**asdict(self), "ratio": self.ratio, "met": self.met}

    def __str__(self) -> str:
        times = "" if self.ratio is None else "x"
        versus = "" if self.ratio is None else f"{self.peer} {self.theirs:.4g} = {self.ratio:.2f}x"
        limits = ((">=", self.at_least), ("<=", self.at_most))
        target = " ".join(f"{sign} {limit:g}{times}" for sign, limit in limits if limit is not None)
        verdict = {None: "", True: "met", False: "MISSED"}[self.met]
        figure = f"{self.ours:.4g} {self.unit}"
        return f"  {self.measure:<58} {self.where:<10} {figure:>14}  {versus:<30} {target:<9} {verdict:<6} {self.note}".rstrip()


@dataclass
class Tools:
    """The programs, each built when it is first wanted."""

    seconds: float
    rounds: int
    builds: bool
    built: set[tuple[str, ...]] = field(default_factory=set)

    def require(self, *programs: str) -> None:
        if missing := [program for program in programs if shutil.which(program) is None]:
            raise Unavailable(f"install {' and '.join(missing)}")

    def build(self, *command: str) -> None:
        if self.builds and command not in self.built:
            subprocess.run(command, cwd=ROOT, check=True)
            self.built.add(command)

    def cargo(self, binary: str) -> Path:
        """A binary of this workspace, optimised."""
        self.build("cargo", "build", "--quiet", "--release", "--workspace", "--bins")
        return TARGET / "release" / binary

    def dpdk(self, binary: str) -> Path:
        """One of the DPDK baselines in bench/peers."""
        self.require("make", "pkg-config")
        if subprocess.run(["pkg-config", "--exists", "libdpdk"], check=False).returncode:
            raise Unavailable("install libdpdk-dev")
        self.build("make", "--silent", "-C", "bench/peers", f"BUILD={TARGET / 'peers'}")
        return TARGET / "peers" / binary

    def run(self, *command: object) -> list[Result]:
        """Runs a program that prints a JSON object on each line."""
        done = subprocess.run(
            [str(word) for word in command], stdout=subprocess.PIPE, text=True, check=True
        )
        return [json.loads(line) for line in done.stdout.splitlines()]

    def fairwire(self, *arguments: object) -> list[Result]:
        return self.run(self.cargo("fairwire"), "--json", *arguments)

    def bench(self, *arguments: object) -> Result:
        """The one row of a `fairwire bench` suite."""
        return self.fairwire("bench", *arguments, "--seconds", self.seconds)[0]

    def peer(self, binary: str, *arguments: object) -> Result:
        return self.run(self.dpdk(binary), *arguments, "--seconds", self.seconds)[0]

    def alternate(self, runs: Mapping[Key, Callable[[], Result]]) -> dict[Key, list[Result]]:
        """Takes the runs in turn, round after round, so that a slow spell falls on all alike."""
        results: dict[Key, list[Result]] = {key: [] for key in runs}
        for _ in range(self.rounds):
            for key, run in runs.items():
                results[key].append(run())
        return results


def regime(result: Result) -> Regime | None:
    """How far apart the two cores were, or None if they moved during the run."""
    far = {rtt >= FAR_NS for rtt in result["core_rtt_ns"]}
    return None if len(far) > 1 else "far" if far.pop() else "near"


def median(results: list[Result], name: str = "mpps") -> float:
    return float(statistics.median(result[name] for result in results))
