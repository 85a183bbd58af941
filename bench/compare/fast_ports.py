"""What the groups for memif and DPDK share: the two CPUs, and 64 classes by destination."""

import os

from .harness import Unavailable

CLASSES = 64

# dpdk-testpmd's generator counts destinations up from this network's first address.
NETWORK = "10.253.0"

CLASS_TABLES = "".join(
    f'[[class]]\nname = "c{n}"\nmatch = [{{ dst = "{NETWORK}.{n}" }}]\n' for n in range(CLASSES)
)


def two_cpus() -> tuple[int, int]:
    """One for the load, and one for the program that is measured."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Unavailable("allow two CPUs")
    return cpus[0], cpus[1]
