"""The cells that `serve` builds ahead."""

from typing import Any

from .files import wait_until
from .hutch import Record
from .running import status_of
from .serve import Serve

KEPT = {"keep_ready": 600}  # a config under which they outlast any test


def cells(serve: Serve) -> set[int]:
    """The inits of the cells that are built."""
    statuses = {pid: status_of(pid) for pid in serve.processes("hutch")}
    return {
        pid for pid, s in statuses.items() if s and s["NSpid"][-1] == "1" and s["Seccomp"] == ["2"]
    }


def await_cells(serve: Serve, count: int) -> set[int]:
    """A result does not wait for its init to go, so only those that wait for a task count."""

    def are_ready() -> set[int]:
        inits = cells(serve)
        idle = {pid for pid in inits if (status_of(pid) or {}).get("State", [""])[0] == "S"}
        return idle if len(idle) == len(inits) == count else set()

    return wait_until(are_ready)


def warm(serve: Serve, task: Record) -> set[int]:
    """Returns the inits of the cells that are then ready."""
    for _ in range(2):
        serve.ask("run", task=task)
    return await_cells(serve, 2)


def output(serve: Serve, task: Record) -> Any:
    return serve.ask("run", task=task)["released"]["stdout"]
