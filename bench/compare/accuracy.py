"""The rate and the shares that `fairwire simulate` gives under threefold overload.

Both are measured from the capture that it writes, not taken from its report. A class has its full
share only while it has a backlog, and on a slow link CoDel empties its queue now and then.
"""

import random
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compare.harness import Row, Tools

WEIGHTS = (10, 5, 3, 2, 1)
RATES = {"1mbit": 10**6, "100mbit": 10**8, "10gbit": 10**10, "400gbit": 4 * 10**11}
ALGORITHMS = ("qfq+", "qfq", "wf2q+", "drr")
# Whether the classes have a parent, and whether their queues are FIFOs instead of the default.
PLACES = {"link": (False, False), "maximum": (True, False), "link, FIFO queues": (False, True)}
OVERLOAD = 3
FRAMES = 450_000
ETHERNET_OVERHEAD = 24

FILE_HEADER = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 42, 1)
RECORD = struct.Struct("<IIII42s")
PORT = slice(36, 38)


def headers(port: int, length: int) -> bytes:
    """Ethernet, IPv4 and UDP: all that the capture keeps of a frame."""
    addresses = bytes([192, 0, 2, 1, 192, 0, 2, 2])
    ip = struct.pack("!BBHIBBH8s", 0x45, 0, length - 14, 0, 64, 17, 0, addresses)
    return bytes(12) + b"\x08\x00" + ip + struct.pack("!HHHH", 4000, port, length - 34, 0)


def write_capture(path: Path, bits_per_second: int) -> int:
    """Every class offers the same load, in random sizes at random times. Returns the end, in ns."""
    rng = random.Random(bits_per_second)
    now = 0.0
    with path.open("wb") as file:
        file.write(FILE_HEADER)
        for _ in range(FRAMES):
            length = rng.choice((60, 590, 1514))
            frame = headers(rng.randrange(len(WEIGHTS)) + 1, length)
            file.write(RECORD.pack(*divmod(int(now), 10**9), len(frame), length, frame))
            gap = (length + ETHERNET_OVERHEAD) * 8e9 / (OVERLOAD * bits_per_second)
            now += rng.expovariate(1 / gap)
    return int(now)


def class_rates(path: Path, start: int, end: int) -> list[float]:
    """Each class's bits a second between two times."""
    sent = [0] * len(WEIGHTS)
    for seconds, nanos, _, length, frame in RECORD.iter_unpack(path.read_bytes()[24:]):
        if start <= seconds * 10**9 + nanos < end:
            sent[int.from_bytes(frame[PORT], "big") - 1] += length + ETHERNET_OVERHEAD
    return [size * 8e9 / (end - start) for size in sent]


def configuration(rate: str, algorithm: str, nested: bool, fifo: bool) -> str:
    """The classes share either the link or a parent's maximum on a faster link."""
    text = f'[link]\nrate = "{"1tbit" if nested else rate}"\nalgorithm = "{algorithm}"\n'
    if fifo:
        text += 'queue = "fifo"\n'
    if nested:
        text += f'[[class]]\nname = "site"\nmax = "{rate}"\n'
    for port, weight in enumerate(WEIGHTS, 1):
        text += (
            f'[[class]]\nname = "c{port}"\nweight = {weight}\nmatch = [{{ dst_port = {port} }}]\n'
        )
        text += 'parent = "site"\n' if nested else ""
    return text


def rows(tools: Tools) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        config, capture, output = (Path(folder, name) for name in ("c.toml", "in.pcap", "out.pcap"))
        for rate, bits_per_second in RATES.items():
            end = write_capture(capture, bits_per_second)
            for place, (nested, fifo) in PLACES.items():
                rate_error = share_error = 0.0
                for algorithm in ALGORITHMS:
                    config.write_text(configuration(rate, algorithm, nested, fifo))
                    tools.fairwire("simulate", config, capture, "--write", output)
                    rates = class_rates(output, end // 10, end)
                    rate_error = max(rate_error, abs(sum(rates) / bits_per_second - 1))
                    for found, weight in zip(rates, WEIGHTS, strict=True):
                        wanted = sum(rates) * weight / sum(WEIGHTS)
                        share_error = max(share_error, abs(found / wanted - 1))
                for what, error, limit in (("rate", rate_error, 0.1), ("share", share_error, 0.5)):
                    measure = f"{rate} {place}: {what} error, worst algorithm"
                    yield Row(measure, "simulated", 100 * error, "%", at_most=limit)
