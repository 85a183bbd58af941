"""Many clients, the delay that the arbiter adds, and the experiments of the PSPAT paper."""

from collections.abc import Callable, Iterator
from functools import partial

from .harness import Result, Row, Tools, median
from .pairing import paired
from .pipeline import ours as circulate

ALGORITHM = "qfq+"


def rows(tools: Tools) -> Iterator[Row]:
    yield from many_clients(tools)
    alone = partial(tools.bench, "delay", "--floods", 0, "--link-mpps", 10, "--through", "arbiter")
    delays = tools.alternate({"alone": alone})["alone"]
    yield Row(
        "median delay added with the arbiter spinning",
        "in memory",
        median(delays, "p50_us"),
        "us",
        at_most=2,
        note=f"99th percentile {median(delays, 'p99_us'):.2f} us",
    )
    yield from experiments(tools)


def many_clients(tools: Tools) -> Iterator[Row]:
    """Every client of a run is in one thread, so that only their number changes."""

    def floods(clients: int) -> Result:
        options = ("--algorithm", ALGORITHM, "--through", "arbiter", "--threads", 1)
        return tools.bench("clients", "--clients", clients, *options)

    circuit = partial(circulate, tools, ALGORITHM, 100)
    cases: dict[str, tuple[Callable[[], Result], Callable[[], Result]]] = {
        "100 clients that flood": (partial(floods, 100), partial(floods, 1)),
        "100 clients that share 2,048 packets": (partial(circuit, "--client-per-flow"), circuit),
        "1 active client among 10,000": (partial(circuit, "--idle-clients", 9999), circuit),
    }
    for name, (many, one) in cases.items():
        results = tools.alternate({"many": many, "one": one})
        for cores, rate, alone in paired(results["many"], results["one"]):
            least = None if cores == "unlike" else 0.9
            yield Row(f"{name}, {cores}", "in memory", rate, "Mpps", "one client", alone, least)


def experiments(tools: Tools) -> Iterator[Row]:
    def suite(*arguments: object) -> list[Result]:
        return tools.fairwire("bench", *arguments, "--seconds", tools.seconds)

    def both_ways(*arguments: object) -> Iterator[tuple[Result, Result]]:
        results = suite(*arguments, "--algorithm", ALGORITHM, "--through", "arbiter,lock")
        return zip(results[::2], results[1::2], strict=True)

    def versus(measure: str, ours: Result, lock: Result, name: str, unit: str) -> Row:
        note = "" if name == "mpps" else f"at {ours['mpps']:.3g} and {lock['mpps']:.3g} Mpps"
        return Row(measure, "in memory", ours[name], unit, "one lock", lock[name], note=note)

    for ours, lock in both_ways("clients", "--threads", 100):
        yield versus(f"{ours['clients']} clients, a thread each", ours, lock, "mpps", "Mpps")
    for ours, lock in both_ways("split"):
        link = f"{ours['link_mpps']:g} Mpps link"
        yield versus(f"a 10:1 split on a {link}", ours, lock, "ratio", "to 1")
    for ours, lock in both_ways("delay"):
        link = f"{ours['link_mpps']:g} Mpps link"
        for percentile in (50, 98):
            measure = f"a light flow among 4 floods, {link}, p{percentile}"
            yield versus(measure, ours, lock, f"p{percentile}_us", "us")
    for result in suite("stalls"):
        pause = result["read_every_ns"]
        reads = f"reads {pause} ns apart" if pause else "eager reads"
        yield Row(
            f"writer's time lost to {reads}, {result['lines']} shared lines",
            "in memory",
            result["writer_stalled_percent"],
            "%",
            note=(
                f"{result['million_values_seen_per_second']:.3g} M values/s seen;"
                f" stalls of {result['read_stall_ns']:.0f} ns to read"
                f" and {result['write_stall_ns']:.0f} ns to write"
            ),
        )
