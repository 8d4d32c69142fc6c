"""The same command under other sandboxes, each given the system read-only and nothing else."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .harness import Bench, Command

SYSTEM = [path for path in map(Path, ["/usr", "/bin", "/lib", "/lib64"]) if path.exists()]
MEMORY, PROCESSES, SECONDS = 1 << 30, 256, 60  # hutch's default limits


def in_memory() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="hutch-bench-", dir="/dev/shm")


def program(bench: Bench, name: str) -> str:
    path = shutil.which(name, path=bench.env["PATH"])
    if not path:
        raise RuntimeError(f"{name} is not installed: run scripts/setup bench")
    return path


def bubblewrap(bench: Bench, command: Command) -> Command:
    """With no limits, system-call filter or workspace."""
    view: list[str | Path] = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in SYSTEM:
        view += ["--symlink", path.readlink()] if path.is_symlink() else ["--ro-bind", path]
        view.append(path)
    return [program(bench, "bwrap"), "--unshare-all", "--die-with-parent", *view, *command]


def runc(bench: Bench, command: Command) -> Command:
    """With the configuration that `runc spec` writes."""
    bundle, path = bench.folder("bundle/rootfs").parent, program(bench, "runc")
    subprocess.run([path, "spec", *(["--rootless"] if os.getuid() else [])], cwd=bundle, check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["process"] |= {"terminal": False, "args": [str(word) for word in command]}
    config["mounts"] += [
        {"destination": str(each), "source": str(each), "type": "bind", "options": ["rbind", "ro"]}
        for each in SYSTEM
    ]
    (bundle / "config.json").write_text(json.dumps(config))
    return [path, "--root", bench.folder("runc"), "run", "--bundle", bundle, bench.scratch.name]


@contextmanager
def without_leaving_a_slice() -> Iterator[None]:
    """As root, kern makes this folder and keeps it, even where it then has no use for it."""
    folder = Path("/sys/fs/cgroup/kern.slice")
    was_there = folder.exists()
    try:
        yield
    finally:
        if not was_there:
            with suppress(OSError):
                folder.rmdir()


def kern(bench: Bench, path: str, workspace: Path | None = None) -> Command:
    """What goes before a command. The limits hold only where kern has cgroup v2."""
    root = bench.folder("kern-root")
    words: list[str | int | Path] = [path, "box", "--rootfs", root, "--rm", "--quiet"]
    words += ["--security-profile", "untrusted", "--tmpfs", "/tmp", "--landlock-rw", "/tmp"]
    words += ["--memory", MEMORY, "--pids-limit", PROCESSES, "--cpus", 1, "--timeout", SECONDS]
    for each in SYSTEM:
        if not each.is_symlink():
            (root / each.name).mkdir(exist_ok=True)
            words += ["--volume", f"{each}:{each}:ro"]
        elif not (root / each.name).is_symlink():
            (root / each.name).symlink_to(each.readlink())
    if workspace:
        (root / "work").mkdir(exist_ok=True)
        words += ["--volume", f"{workspace}:/work", "--workdir", "/work", "--landlock-rw", "/work"]
    return [*words, "--allow-uncapped", "--"]


def kern_has_limits(bench: Bench, path: str) -> bool:
    strict = ["--require-limits" if w == "--allow-uncapped" else str(w) for w in kern(bench, path)]
    run = subprocess.run([*strict, "/bin/true"], env=bench.env, capture_output=True, check=False)
    return run.returncode == 0


def sandlock(bench: Bench, path: str, workspace: Path | None = None, *, limits: bool) -> Command:
    """What goes before a command. Its supervisor keeps the limits, and hears each `mmap` for it."""
    folder = workspace or bench.folder("sandlock")
    words: list[str | int | Path] = [path, "run", "--clean-env", "--timeout", SECONDS]
    words += ["--cwd", folder, "--fs-write", folder]
    for each in SYSTEM:
        words += ["--fs-read", each]
    if limits:
        words += ["--max-memory", f"{MEMORY >> 20}M", "--max-processes", PROCESSES]
    if workspace:
        words += ["--workdir", workspace, "--dry-run"]  # copy on write, and discard the copy
    return [*words, "--"]
