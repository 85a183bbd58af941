"""`fairwire run` between two TAPs of its own, against a bridge with HTB between veth pairs."""

from collections.abc import Callable, Iterator
from functools import partial

from . import veth
from .harness import Result, Row, Tools
from .network import shaper
from .veth import HTB, PAIR, UNREACHED
from .wire import Wire, classes, wire


def measure(tools: Tools, run: Callable[[Wire], Result]) -> Result:
    """Each TAP takes the place of a veth pair, with its interface at the far end."""
    with wire(tools) as link:
        ends = {"wan0": link.sender, "lan0": link.receiver}
        for name in ends:
            link.middle.run(f"ip link delete {name}")
        keys = {"between": [f"tap:{name}" for name in ends], "rate": UNREACHED}
        link.stack.enter_context(shaper(tools, link.middle, classes(PAIR), **keys))
        for name, end in ends.items():
            link.middle.run(f"ip link set {name} netns {end.holder} name eth0 up")
        link.address_ends()
        return run(link)


def rows(tools: Tools) -> Iterator[Row]:
    yield from veth.speeds(tools, {"tap": partial(measure, tools)}, HTB, veth.htb(tools))
