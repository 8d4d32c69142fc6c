"""200 programs that import numpy, two at a time, with one thread each."""

import sys
from collections.abc import Iterator

from ..batches import batch, two_at_a_time
from ..harness import Bench, Row

SOURCES = [f"import numpy; assert numpy.arange({n}).size == {n}" for n in range(200)]


def measure(bench: Bench) -> Iterator[Row]:
    bench.env["OMP_NUM_THREADS"] = "1"  # as a cell with one core has it
    commands = {
        "bare": two_at_a_time(bench, SOURCES, [sys.executable, "-c"]),
        "preloaded": batch(bench, "preloaded", sys.executable, SOURCES, preload=["numpy"]),
    }
    times = bench.interleave(commands, rounds=3)
    yield from (each.row() for each in times.values())
    yield times["preloaded"].against(times["bare"], at_most=0.2)
