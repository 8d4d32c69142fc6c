"""1,000 runs in a row, and 1,000 four at a time: the last 200 against the first."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ..harness import HUTCH, Bench, Row, Times


def measure(bench: Bench) -> Iterator[Row]:
    command = [str(HUTCH), "run", "--", "/bin/true"]
    for name, at_once in [("in a row", 1), ("four at a time", 4)]:
        with ThreadPoolExecutor(at_once) as pool:
            seconds = list(pool.map(bench.time, [command] * 1000))
        yield Times(name, seconds).row()
        yield Times("last", seconds[-200:]).against(Times("first", seconds[:200]), at_most=1.5)
