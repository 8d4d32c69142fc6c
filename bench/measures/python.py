"""A run of /bin/true from Python: hutch.run against subprocess.run with bubblewrap."""

import random
import subprocess
import time
from collections.abc import Callable, Iterator

import hutch

from ..harness import HUTCH, Bench, Row, Times
from ..rivals import bubblewrap

TRUE = ["/bin/true"]


def interleave(calls: dict[str, Callable[[], int]], rounds: int) -> dict[str, Times]:
    """Each call returns an exit code."""
    times = {name: Times(name, []) for name in calls}
    chance = random.Random(0)
    for _ in range(rounds):
        for name in chance.sample(list(calls), len(calls)):
            start = time.perf_counter()
            if code := calls[name]():
                raise RuntimeError(f"{name} exited with {code}")
            times[name].seconds.append(time.perf_counter() - start)
    return times


def measure(bench: Bench) -> Iterator[Row]:
    rival = [str(word) for word in bubblewrap(bench, TRUE)]
    config = bench.folder("config", {"config.json": "{}"}) / "config.json"
    ledger = bench.folder("state") / "ledger.jsonl"
    with hutch.Client(program=HUTCH, config=config, ledger=ledger) as client:
        calls: dict[str, Callable[[], int]] = {
            "hutch.run": lambda: hutch.run(TRUE, client=client).exit_code,
            "bubblewrap": lambda: subprocess.run(rival, env=bench.env).returncode,
        }
        times = interleave(calls, rounds=300)
    yield from (each.row() for each in times.values())
    yield times["hutch.run"].against(times["bubblewrap"], at_most=0.75)
