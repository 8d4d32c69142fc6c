"""The same command under other sandboxes, each given the system read-only and nothing else."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from .harness import Bench, Command

SYSTEM = [path for path in map(Path, ["/usr", "/bin", "/lib", "/lib64"]) if path.exists()]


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
