"""Looks at a cell from outside while its candidate runs."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import PROBE
from .decoy import Argument, Process, children
from .hutch import Command, Hutch


def status_of(pid: int) -> dict[str, list[str]]:
    """Empty once the process is gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return {line.split(":")[0]: line.split()[1:] for line in lines}


def descendants(pid: int, name: str | None = None) -> list[int]:
    found = [each for child in children(pid) for each in [child, *descendants(child)]]
    return [each for each in found if name is None or status_of(each).get("Name") == [name]]


@dataclass
class Cell:
    """Process numbers are those of the test's /proc."""

    process: Process
    supervisor: int
    init: int
    candidate: int


@contextlib.contextmanager
def running(
    hutch: Hutch, command: Command = (PROBE, "nap", 30), *options: Argument, **fields: Any
) -> Iterator[Cell]:
    """Starts once the probe in `command` has printed `ready`, and cancels the run afterwards."""
    process = hutch.start(command, "--show", *options, **fields)
    assert process.stdout
    assert process.stdout.readline() == b"ready\n", process.communicate()
    candidate = descendants(process.pid, "probe")[0]
    init = int(status_of(candidate)["PPid"][0])
    try:
        yield Cell(process, process.command_pid, init, candidate)
    finally:
        process.terminate()
        process.wait()
