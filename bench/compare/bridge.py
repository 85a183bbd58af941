"""`fairwire run` in a Linux bridge: its speed against HTB there, its idle cost, and failing open."""

import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

from . import veth
from .harness import Result, Row, Tools
from .network import Process, cpu_percent, shaper
from .veth import BACK_ENDS, HTB, PAIR, UNREACHED
from .wire import RECEIVER, SINK_MAC, Wire, classes, wire


@contextmanager
def bridged(tools: Tools, io: str) -> Iterator[tuple[Wire, Process]]:
    with wire(tools) as link:
        link.bridge()
        keys = {"between": ["wan0", "lan0"], "rate": UNREACHED, "io": io}
        daemon = link.stack.enter_context(shaper(tools, link.middle, classes(PAIR), **keys))
        # As any real station does, the sink speaks once.
        link.receiver.run(f"ip link set eth0 address {SINK_MAC}")
        link.receiver.run("ping -c 1 10.0.0.1")
        link.receiver.run("ip link set eth0 address 02:00:00:00:00:03")
        link.sender.run("ip neighbour flush all")
        yield link, daemon


def measure(tools: Tools, io: str, run: Callable[[Wire], Result]) -> Result:
    with bridged(tools, io) as (link, _):
        return run(link)


def outage(link: Wire, daemon: Process, cause: signal.Signals) -> float:
    """The longest wait between the answers to a steady ping, in milliseconds."""
    ping = link.start(link.sender, f"ping -D -i 0.005 -c 1000 -w 2 {RECEIVER}")
    time.sleep(0.2)
    daemon.send_signal(cause)
    answers = re.findall(r"^\[([\d.]+)\].*time=", ping.communicate()[0], re.MULTILINE)
    times = [*map(float, answers), time.time()]
    daemon.send_signal(signal.SIGCONT)
    return 1e3 * max(later - earlier for earlier, later in pairwise(times))


def rows(tools: Tools) -> Iterator[Row]:
    tools.require("tc", "bridge", "sysctl", "iperf3", "ping")
    for io in BACK_ENDS:
        with bridged(tools, io) as (link, daemon):
            yield Row(f"idle CPU, {io}", "on veth", cpu_percent(daemon, 2), "%", at_most=1)
            for name, cause in (("hang", signal.SIGSTOP), ("kill", signal.SIGKILL)):
                gap = outage(link, daemon, cause)
                yield Row(f"outage after a {name}, {io}", "on veth", gap, "ms", at_most=1000)
    ours = {io: partial(measure, tools, io) for io in BACK_ENDS}
    yield from veth.speeds(tools, ours, HTB, veth.htb(tools))
