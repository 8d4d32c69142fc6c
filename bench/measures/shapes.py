"""Runs of /bin/true through `serve`: eight shapes of task taking turns, against one shape."""

import itertools
import time
from collections.abc import Iterator

from ..harness import Bench, Row, Times
from ..serving import serving
from .ready import TO_BUILD_THE_NEXT


def measure(bench: Bench) -> Iterator[Row]:
    tasks = [
        {"command": ["/bin/true"], "workspace": str(bench.folder(f"workspace-{n}", {"file": ""}))}
        for n in range(8)
    ]
    for pause, manner in [(TO_BUILD_THE_NEXT, "paced"), (0, "back to back")]:
        eight, one = Times(f"eight, {manner}", []), Times(f"one, {manner}", [])
        with serving(bench) as varied, serving(bench) as steady:
            for _ in range(8):
                for times, server, turns in [(eight, varied, tasks), (one, steady, tasks[:1])]:
                    for task in itertools.islice(itertools.cycle(turns), 32):
                        time.sleep(pause)
                        times.seconds.append(server.time("run", task=task))
        yield from (eight.row(), one.row(), eight.against(one, at_most=1.1))
