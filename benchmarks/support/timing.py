"""Timing two sides in turn, so that a busy machine slows both."""

import time
from collections.abc import Callable, Iterable, Sequence
from statistics import median


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(sides: Sequence[Callable[[], float]], rounds: int, warm: int = 1) -> list[float]:
    """The median of what each side returns. The first `warm` rounds do not count."""
    taken = [[side() for side in sides] for _ in range(warm + rounds)]
    return [median(each) for each in zip(*taken[warm:], strict=True)]


def median_ms(sides: Iterable[Callable[[], object]], rounds: int) -> list[float]:
    def timed(work: Callable[[], object]) -> Callable[[], float]:
        return lambda: 1000 * seconds(work)

    return in_turns([timed(each) for each in sides], rounds)
