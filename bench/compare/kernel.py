"""A qdisc under the loadable qdisc, against the same qdisc alone, as senders grow."""

import os
import subprocess
from collections.abc import Iterator

from .harness import ROOT, Row, Tools, Unavailable, median

# What the PSPAT paper measured with its senders at their most.
PAPER = 2


def rows(tools: Tools) -> Iterator[Row]:
    tools.require("unshare", "ip", "tc", "modprobe")
    if os.geteuid() != 0:
        raise Unavailable("run as root")
    if not os.path.exists("/sys/module/sch_fairwire"):
        found = subprocess.run(["modprobe", "--dry-run", "--quiet", "sch_fairwire"], check=False)
        if found.returncode:
            raise Unavailable("install fairwire-dkms, on a kernel that loads modules")

    programs = f"FAIRWIRE={tools.cargo('fairwire')}", f"QDISC_PROBE={tools.cargo('qdisc-probe')}"
    runs = tools.run("env", *programs, ROOT / "kernel/bench", "--rounds", tools.rounds)
    counts = sorted({run["senders"] for run in runs})
    for senders in counts:
        ours, bare = (
            median([run for run in runs if (run["root"], run["senders"]) == (root, senders)], "pps")
            for root in ("fairwire", "bare")
        )
        yield Row(
            f"qfq under fairwire, senders: {senders}",
            "in memory",
            ours / 1e6,
            "Mpps",
            peer="bare qfq",
            theirs=bare / 1e6,
            at_least=PAPER if senders == counts[-1] else None,
            note="sockets to a dummy interface",
        )
