"""Long jobs, bare and in a cell on the same cores."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

from .harness import CORES, HUTCH, Bench, Command, Row

LEAST_SECONDS = 5


def overhead(
    bench: Bench, workspace: Path, job: Callable[[int], Command], options: Command = ()
) -> Iterator[Row]:
    """`job(size)` is a command whose work grows with `size`, which is raised until it is long."""

    def bare(size: int) -> Command:
        return ["/usr/bin/env", "-C", workspace, *job(size)]

    size = 1
    while (seconds := bench.time(bare(size))) < LEAST_SECONDS * 1.1:
        size = math.ceil(size * LEAST_SECONDS * 1.25 / seconds)
    contained: Command = [HUTCH, "run", "-w", workspace, "--cpu", CORES, *options, "--", *job(size)]
    times = bench.interleave({"bare": bare(size), "hutch": contained}, rounds=5)
    yield from (each.row() for each in times.values())
    yield times["hutch"].against(times["bare"], at_most=1.05)
