"""The C library, shared as it is installed, against the same work from Rust."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .harness import TARGET, Result, Row, Tools, median
from .processes import ours, versus
from .sched import ALGORITHMS

PREFIX = TARGET / "c"


def program(tools: Tools, name: str) -> Path:
    """One of the programs in bench/c."""
    tools.require("cc")
    tools.build("packaging/install-library", "--prefix", str(PREFIX))
    library = (f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-lfairwire")
    tools.build("cc", "-O2", "-Wall", "-o", str(PREFIX / name), f"bench/c/{name}.c", *library)
    return PREFIX / name


def figure(tools: Tools, *command: object) -> Result:
    return tools.run(*command, tools.seconds)[0]


def rows(tools: Tools) -> Iterator[Row]:
    sched = program(tools, "sched")
    for flows in (64, 65536):
        for algorithm in ALGORITHMS[:3]:
            rust = partial(tools.bench, "sched", "--algorithm", algorithm, "--flows", flows)
            c = partial(figure, tools, sched, algorithm, flows)
            results = tools.alternate({"c": c, "rust": rust})
            yield Row(
                f"the scheduler from C, {algorithm}, {flows} flows",
                "in memory",
                median(results["c"]),
                "Mpps",
                "from Rust",
                median(results["rust"]),
                at_least=0.9,
            )

    client = program(tools, "client")
    for name, batch in (("in batches", 256), ("one by one", 1)):
        run = ours(tools, "--batch", batch, "--program", client)
        thread = ("a thread", ours(tools, "--batch", batch, "--thread"))
        yield from versus(tools, f"a process in C, grants {name}", run, thread)
