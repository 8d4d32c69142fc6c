"""From request to evidence through `serve` with a cell ready, against a bare spawn of /bin/true."""

import time
from collections.abc import Iterator

from ..harness import Bench, Row, Times
from ..serving import serving

TRUE = ["/bin/true"]
TO_BUILD_THE_NEXT = 0.02  # seconds, before each of the two alike


def measure(bench: Bench) -> Iterator[Row]:
    ready, bare = Times("serve, cell ready", []), Times("bare", [])
    task = {"command": TRUE, "workspace": str(bench.folder("workspace", {"file": ""}))}
    with serving(bench) as server:
        for _ in range(3):
            server.time("run", task=task)
        for _ in range(200):
            time.sleep(TO_BUILD_THE_NEXT)
            ready.seconds.append(server.time("run", task=task))
            time.sleep(TO_BUILD_THE_NEXT)
            bare.seconds.append(bench.time(TRUE))
    yield from (ready.row(), bare.row(), ready.against(bare, at_most=2.0))
