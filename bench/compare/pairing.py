"""Sets two-core runs against each other, near with near and far with far."""

from collections.abc import Iterator

from .harness import Regime, Result, median, regime

REGIMES: tuple[Regime, ...] = ("near", "far")


def in_regime(results: list[Result], wanted: Regime) -> list[Result]:
    return [result for result in results if regime(result) == wanted]


def paired(ours: list[Result], theirs: list[Result]) -> Iterator[tuple[str, float, float]]:
    """The median rates in each regime that both ran in, or over all runs if there is none."""
    found = False
    for cores in REGIMES:
        a, b = in_regime(ours, cores), in_regime(theirs, cores)
        if a and b:
            found = True
            yield cores, median(a), median(b)
    if not found:
        yield "unlike", median(ours), median(theirs)
