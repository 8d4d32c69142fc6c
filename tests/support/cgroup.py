"""The capped cgroup of a decoy host, made below the caller's own in each hierarchy."""

import contextlib
import os
from pathlib import Path

TOP = Path("/sys/fs/cgroup")
V1_CONTROLLERS = {"memory", "pids", "cpu", "cpuacct"}
# On v2, hutch moves the processes of its cgroup here. Those of a decoy start here, since hutch
# could not move nsenter, which is in another PID namespace.
OUTSIDE = "hutch-outside"
MAX_TASKS = 4096
MAX_MEMORY = 4 << 30
CAPS = {"pids.max": MAX_TASKS, "memory.max": MAX_MEMORY, "memory.limit_in_bytes": MAX_MEMORY}


def own_cgroups() -> list[Path]:
    """The caller's cgroups in which a child would have controllers."""
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        folder = TOP / controllers / path.lstrip("/")
        enabled = folder / "cgroup.subtree_control"
        if V1_CONTROLLERS & set(controllers.split(",")) or (
            not controllers and enabled.exists() and "memory" in enabled.read_text()
        ):
            found.append(folder)
    return found


def make_capped(name: str) -> list[Path]:
    """Empty where the caller may make none."""
    parents = own_cgroups()
    if not all(os.access(parent, os.W_OK) for parent in parents):
        return []
    folders = [parent / name for parent in parents]
    for folder in folders:
        folder.mkdir()
        if not (folder / "tasks").exists():
            (folder / OUTSIDE).mkdir()
        for file, cap in CAPS.items():
            if (folder / file).exists():
                (folder / file).write_text(str(cap))
    return folders


def entrance(folder: Path) -> Path:
    """The file to which a process writes 0 to move in. On v1, `tasks` is much the faster."""
    if (folder / "tasks").exists():
        return folder / "tasks"
    return folder / OUTSIDE / "cgroup.procs"


def delegate(folder: Path, uid: int, gid: int) -> None:
    """The user may then make cgroups below `folder`, but not raise its caps."""
    for name in [".", "tasks", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"]:
        with contextlib.suppress(FileNotFoundError):
            os.chown(folder / name, uid, gid)


def below(folder: Path) -> list[Path]:
    """Deepest first."""
    return [Path(at, name) for at, names, _ in os.walk(folder, topdown=False) for name in names]


def remove(folder: Path) -> None:
    for each in [*below(folder), folder]:
        with contextlib.suppress(FileNotFoundError):
            each.rmdir()
