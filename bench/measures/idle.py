"""What 200 idle episodes take of the host's memory, the kernel's share included."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from ..harness import Bench, Row
from ..serving import serving

EPISODES = 200
IN_USE = ["AnonPages", "Shmem", "Slab", "KernelStack", "PageTables", "Percpu", "VmallocUsed"]


def mebibytes_in_use() -> float:
    time.sleep(2)  # the kernel frees namespaces and cgroups a while after they end
    sizes = dict(re.findall(r"(\w+):\s+(\d+)", Path("/proc/meminfo").read_text()))
    return sum(int(sizes[name]) for name in IN_USE) / 1024


def measure(bench: Bench) -> Iterator[Row]:
    with serving(bench) as server:
        server.time("hello")
        before = mebibytes_in_use()
        for _ in range(EPISODES):
            server.time("open", task={"wall_time": "10m"})
        each = (mebibytes_in_use() - before) / EPISODES
    yield Row("an idle episode with sh", f"{each:7.2f} MiB target at most 2", each <= 2)
