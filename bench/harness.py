"""Runs commands in turn and reports their times. Only ratios from one run can be compared."""

import math
import os
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
HUTCH = PROJECT / "build/hutch"
CORES = len(os.sched_getaffinity(0))

Command = Sequence[str | int | Path]
Turn = Callable[[], float]  # does something once, and returns its seconds


@dataclass
class Row:
    name: str
    text: str
    met: bool | None = None  # None where there is no target

    def __str__(self) -> str:
        verdict = {None: "", True: "  met", False: "  MISSED"}[self.met]
        return f"{self.name:<34}{self.text}{verdict}"


@dataclass
class Times:
    name: str
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def percentile(self, percent: int) -> float:
        return sorted(self.seconds)[math.ceil(len(self.seconds) * percent / 100) - 1]

    def row(self) -> Row:
        scale, unit = (1, "s") if self.median >= 1 else (1000, "ms")
        low, high, tail = (self.percentile(percent) * scale for percent in (25, 75, 99))
        return Row(
            self.name,
            f"{self.median * scale:7.2f} {unit:<2}  quartiles {low:.2f} to {high:.2f}, "
            f"p99 {tail:.2f}, {len(self.seconds)} runs",
        )

    def against(self, other: "Times", at_most: float | None = None) -> Row:
        """The ratio of the medians."""
        name, ratio = f"{self.name} / {other.name}", self.median / other.median
        if at_most is None:
            return Row(name, f"{ratio:7.2f}")
        return Row(name, f"{ratio:7.2f}     target at most {at_most}", ratio <= at_most)


def in_turns(turns: Mapping[str, Turn], rounds: int, pause: float = 0) -> dict[str, Times]:
    """After a round to warm up. The order is shuffled, since the kernel finishes tearing down one
    sandbox while the next command runs."""
    times = {name: Times(name, []) for name in turns}
    chance = random.Random(0)
    for turn in turns.values():
        turn()
    for _ in range(rounds):
        for name in chance.sample(list(turns), len(turns)):
            if pause:
                time.sleep(pause)
            times[name].seconds.append(turns[name]())
    return times


class Bench:
    """A scratch folder, which also holds hutch's state, so that the operator's is left alone."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "LANG": "C.UTF-8"}
        self.env["HOME"] = str(self.folder("home"))

    def folder(self, name: str, files: Mapping[str, str] | None = None) -> Path:
        folder = self.scratch / name
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in (files or {}).items():
            (folder / file).write_text(text)
        return folder

    def start(self, command: Command) -> int:
        """Its output is dropped, but not its errors."""
        words = [str(word) for word in command]
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_OPEN, 2, self.scratch / "errors", os.O_WRONLY | os.O_CREAT, 0o600),
        ]
        return os.posix_spawn(words[0], words, self.env, file_actions=streams)

    def finish(self, pid: int, command: Command) -> None:
        if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
            errors = (self.scratch / "errors").read_text(errors="replace")
            raise RuntimeError(f"{command} exited with {status}: {errors}")

    def time(self, command: Command) -> float:
        """Seconds from spawn to exit. The program is given by its path, and must succeed."""
        start = time.perf_counter()
        self.finish(self.start(command), command)
        return time.perf_counter() - start

    def interleave(self, commands: Mapping[str, Command], rounds: int) -> dict[str, Times]:
        return in_turns({name: partial(self.time, each) for name, each in commands.items()}, rounds)
