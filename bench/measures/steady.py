"""1,000 runs in a row, and 1,000 four at a time: the last 200 against the first."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ..harness import HUTCH, Bench, Row, Times


def measure(bench: Bench) -> Iterator[Row]:
    """A bare run goes before each, to tell a backlog from a machine that got busy."""

    def pair(_: int) -> tuple[float, float]:
        return bench.time(["/bin/true"]), bench.time([HUTCH, "run", "--", "/bin/true"])

    for name, at_once in [("in a row", 1), ("four at a time", 4)]:
        with ThreadPoolExecutor(at_once) as pool:
            bare, hutch = map(list, zip(*pool.map(pair, range(1000)), strict=True))
        yield Times(name, hutch).row()
        yield Times("last", hutch[-200:]).against(Times("first", hutch[:200]), at_most=1.5)
        yield Times("bare, last", bare[-200:]).against(Times("first", bare[:200]))
