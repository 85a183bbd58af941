"""Server names against tshark, applications against nDPI's results, and speed against ndpiReader."""

import ipaddress
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from compare.harness import ROOT, Result, Row, Tools, Unavailable, median

Flow = frozenset[tuple[str, int]]

# nDPI's names for what we know. To us, multicast DNS and LLMNR are DNS.
APPS = {
    **{name: name for name in ("bittorrent", "dns", "dtls", "http", "ntp", "quic", "rtp", "sip")},
    **{name: name for name in ("ssh", "stun", "tls", "wireguard")},
    "mdns": "dns",
    "llmnr": "dns",
    "http_proxy": "http",
}
NDPI_FLOW = re.compile(
    r"\t\d+\t(?:TCP|UDP) \[?([\w.:]+?)\]?:(\d+) <?-> \[?([\w.:]+?)\]?:(\d+) "
    r".*?\[proto: [^/]*/(\w+).*?\[Confidence: ([^\]]*)\]"
)
COPIES = 100


def captures() -> list[Path]:
    found = sorted((ROOT / os.environ.get("FAIRWIRE_CORPUS", "") / "captures").glob("*.pcap*"))
    if not found:
        raise Unavailable("set FAIRWIRE_CORPUS to the folder that holds captures/")
    return found


def flow(src: str, src_port: str, dst: str, dst_port: str) -> Flow:
    ends = ((src, src_port), (dst, dst_port))
    return frozenset((str(ipaddress.ip_address(host)), int(port or 0)) for host, port in ends)


def found(rows: list[Result], field: str) -> set[tuple[Flow, str]]:
    return {
        (flow(row["src"], row["src_port"], row["dst"], row["dst_port"]), row[field]) for row in rows
    }


def tshark_names(capture: Path) -> set[tuple[Flow, str]]:
    """The innermost flow and the name of each ClientHello and each HTTP request over TCP."""
    fields = """ip.src ipv6.src tcp.srcport udp.srcport ip.dst ipv6.dst tcp.dstport udp.dstport
        tls.handshake.extensions_server_name dtls.handshake.extensions_server_name http.host"""
    wanted = "tls.handshake.type == 1 || dtls.handshake.type == 1 || (http.request && tcp)"
    command = ["tshark", "-n", "-r", str(capture), "-Y", wanted, "-Tfields", "-Eoccurrence=l"]
    command += [f"-e{field}" for field in fields.split()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    names = set()
    for cells in (line.split("\t") for line in lines.splitlines()):
        if name := "".join(cells[8:]):
            ends = (cells[1] or cells[0], cells[2] or cells[3])
            ends_too = (cells[5] or cells[4], cells[6] or cells[7])
            names.add((flow(*ends, *ends_too), re.sub(r":\d+$", "", name).lower()))
    return names


def agreement(tools: Tools) -> Iterator[Row]:
    names: Counter[bool] = Counter()
    by_content: Counter[bool] = Counter()
    by_port: Counter[bool] = Counter()
    for capture in captures():
        ours = tools.fairwire("inspect", capture)
        hosts, apps = found(ours, "host"), found(ours, "app")
        names.update(name in hosts for name in tshark_names(capture))
        results = capture.parent / "expected" / f"{capture.name}.out"
        for theirs in NDPI_FLOW.finditer(results.read_text() if results.exists() else ""):
            if app := APPS.get(theirs[5].lower()):
                tally = by_port if theirs[6] == "Match by port" else by_content
                tally[(flow(theirs[1], theirs[2], theirs[3], theirs[4]), app) in apps] += 1

    def row(measure: str, tally: Counter[bool], target: float | None, note: str = "") -> Row:
        share, counts = 100 * tally[True] / tally.total(), f"{tally[True]} of {tally.total()}"
        return Row(measure, "command", share, "%", at_least=target, note=counts + note)

    yield row("server names that tshark finds", names, 100)
    yield row("applications that nDPI finds by content", by_content, 98)
    guessed = f"; nDPI names {by_port.total()} by port alone, which we never do"
    yield row("the same, with nDPI's guesses by port", by_content + by_port, None, guessed)


def repeated(folder: Path) -> tuple[Path, int]:
    """Copies of nDPI's Ethernet captures, and their packet count. Each copy has its own IPv4
    addresses, so its flows are new to both programs."""
    merged = folder / "merged.pcap"
    ethernet = [
        capture
        for capture in captures()
        if capture.name.startswith("ndpi-")
        and subprocess.check_output(["capinfos", "-TrE", capture], text=True).split()[-1] == "ether"
    ]
    subprocess.run(["mergecap", "-aFpcap", "-w", merged, *ethernet], check=True)
    data = bytearray(merged.read_bytes())
    records, at = [], 24
    while at < len(data):
        records.append(at)
        at += 16 + int.from_bytes(data[at + 8 : at + 12], "little")
    ipv4 = [at + 30 for at in records if data[at + 28 : at + 30] == b"\x08\x00"]
    for index, at in enumerate(records):
        data[at + 4 : at + 8] = (index * 1_000_000 // len(records)).to_bytes(4, "little")
    path = folder / "repeated.pcap"
    with path.open("wb") as out:
        out.write(data[:24])
        for copy in range(COPIES):
            second = (1_700_000_000 + copy).to_bytes(4, "little")
            for at in records:
                data[at : at + 4] = second
            # Neither program checks a checksum.
            for header in ipv4:
                for at in (header + 13, header + 17):
                    data[at] = (data[at] + 1) % 256
            out.write(data[24:])
    return path, len(records) * COPIES


def timed(*command: object) -> Result:
    """Wall time on one core, with the output thrown away."""
    core = max(os.sched_getaffinity(0))
    start = time.perf_counter()
    words = ["taskset", "-c", str(core), *map(str, command)]
    subprocess.run(words, stdout=subprocess.DEVNULL, check=True)
    return {"seconds": time.perf_counter() - start}


def speed(tools: Tools) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        capture, packets = repeated(Path(folder))
        empty = Path(folder) / "empty.pcap"
        with capture.open("rb") as whole:
            empty.write_bytes(whole.read(24))
        commands = {
            "ours": (tools.cargo("fairwire"), "--json", "inspect"),
            "theirs": ("ndpiReader", "-q", "-i"),
        }
        runs = tools.alternate(
            {
                (who, path): partial(timed, *command, path)
                for who, command in commands.items()
                for path in (capture, empty)
            }
        )
    ours, theirs = (
        packets
        / 1e6
        / (median(runs[who, capture], "seconds") - median(runs[who, empty], "seconds"))
        for who in commands
    )
    note = "start-up left out; only we print each flow; nDPI knows some 300 protocols to our 12"
    yield Row(
        "naming flows on one core", "command", ours, "Mpps", "ndpiReader", theirs, 2, note=note
    )


def rows(tools: Tools) -> Iterator[Row]:
    tools.require("tshark", "mergecap", "capinfos", "taskset", "ndpiReader")
    yield from agreement(tools)
    yield from speed(tools)
