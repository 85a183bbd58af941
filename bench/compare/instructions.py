"""Instructions a packet on the tuned paths, under valgrind, against the counts on record."""

import re
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path

from .harness import Row, Tools

RECORD = Path(__file__).with_suffix(".toml")

# A multiple of what every suite handles between two looks at its quota.
PACKETS = 1 << 18

# Hash keys are drawn anew in each run, which moves a count by less than 1%.
TOLERANCE = 1.03


def count(tools: Tools, suite: str, packets: int) -> int:
    valgrind = [
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        "--cachegrind-out-file=/dev/null",
    ]
    fairwire = [str(tools.cargo("fairwire")), "bench", *suite.split(), f"--packets={packets}"]
    log = subprocess.run(valgrind + fairwire, capture_output=True, text=True, check=True).stderr
    return int(re.findall(r"I\s+refs:\s+([\d,]+)", log)[0].replace(",", ""))


def rows(tools: Tools) -> Iterator[Row]:
    tools.require("valgrind")
    for suite, recorded in tomllib.loads(RECORD.read_text()).items():
        # The difference of two runs leaves out setting up and checking.
        each = (count(tools, suite, 3 * PACKETS) - count(tools, suite, PACKETS)) / (2 * PACKETS)
        yield Row(suite, "in memory", each, "instr.", "on record", recorded, at_most=TOLERANCE)
