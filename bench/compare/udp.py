"""Two `fairwire run` joined by UDP ports, against the kernel's VXLAN between bridges, with HTB."""

# sender --- (wan0) middle (trunk) --- (trunk) far (lan0) --- receiver

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from . import veth
from .harness import Result, Row, Tools
from .network import namespace, shaper
from .veth import PAIR, UNREACHED
from .wire import Wire, classes, wire

NEAR, FAR = "10.1.0.1", "10.1.0.2"
PORT = 4789


def ports(tools: Tools, near: Wire, far: Wire) -> None:
    for link, between in (
        (near, ["wan0", f"udp:{NEAR}:{PORT},{FAR}:{PORT}"]),
        (far, [f"udp:{FAR}:{PORT},{NEAR}:{PORT}", "lan0"]),
    ):
        daemon = shaper(tools, link.middle, classes(PAIR), between=between, rate=UNREACHED)
        link.stack.enter_context(daemon)


def vxlan(near: Wire, far: Wire) -> None:
    for link, name, remote in ((near, "lan0", FAR), (far, "wan0", NEAR)):
        tunnel = f"type vxlan id 1 remote {remote} dstport {PORT}"
        link.middle.run(f"ip link add {name} up mtu 1500 {tunnel}")
        link.htb(UNREACHED, PAIR)


def measure(
    tools: Tools, join: Callable[[Wire, Wire], None], run: Callable[[Wire], Result]
) -> Result:
    with wire(tools) as near:
        far = replace(near, middle=near.stack.enter_context(namespace(tools)))
        near.middle.run(f"ip link set lan0 netns {far.middle.holder} up")
        near.middle.join("trunk", far.middle, "trunk")
        for link, address in ((near, NEAR), (far, FAR)):
            link.middle.run("ip link set trunk mtu 1600")
            link.middle.run(f"ip address add {address}/24 dev trunk")
        join(near, far)
        return run(near)


def rows(tools: Tools) -> Iterator[Row]:
    ours = partial(measure, tools, partial(ports, tools))
    yield from veth.speeds(tools, {"udp": ours}, "VXLAN, HTB", partial(measure, tools, vxlan))
