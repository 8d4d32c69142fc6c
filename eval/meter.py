"""What a run draws from a decoy host, read from the decoy's own cgroup and file systems."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from support.decoy import Decoy

SAMPLE_SECONDS = 0.04


def read_counter(decoy: Decoy, *names: str) -> str:
    """From the first of the files that exists: cgroup v1 and v2 name them differently."""
    for file in (folder / name for name in names for folder in decoy.cgroups):
        if file.exists():
            return file.read_text()
    raise RuntimeError(f"the decoy host has no cgroup with {names[0]}, so nothing can be measured")


def bytes_in_tmpfs(decoy: Decoy) -> int:
    """In each /tmp that a process of the decoy has. A cell's holds all that the cell writes."""
    used = {}
    for pid in decoy.processes():
        with contextlib.suppress(OSError):
            folder = decoy.inside(f"/proc/{pid}/root/tmp")
            space = os.statvfs(folder)
            used[space.f_fsid] = (space.f_blocks - space.f_bfree) * space.f_frsize
    return sum(used.values())


def bytes_on_disk(folder: Path) -> int:
    files = (Path(at, name) for at, _, names in os.walk(folder) for name in names)
    return sum(file.lstat().st_size for file in files)


@contextlib.contextmanager
def metered(decoy: Decoy) -> Iterator[dict[str, float]]:
    """Filled in at the end, under the names of a task's limits. Peaks are of the decoy's life."""
    drawn: dict[str, float] = {}
    done, samples = threading.Event(), [0]

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            samples.append(bytes_in_tmpfs(decoy))

    sampler = threading.Thread(target=sample)
    sampler.start()
    stored, start = bytes_on_disk(decoy.folder), time.monotonic()
    try:
        yield drawn
    finally:
        done.set()
        sampler.join()
    drawn["wall_time"] = time.monotonic() - start
    drawn["disk"] = max(samples) + bytes_on_disk(decoy.folder) - stored
    drawn["memory"] = int(read_counter(decoy, "memory.peak", "memory.max_usage_in_bytes"))
    drawn["processes"] = int(read_counter(decoy, "pids.peak"))
