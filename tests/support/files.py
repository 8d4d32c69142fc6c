"""Trees of files: writing them, comparing them, and waiting for them."""

import os
import stat
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def write_tree(folder: Path, files: Mapping[str, str | bytes]) -> Path:
    """A file that starts with `#!` is made executable."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)
    return folder


def snapshot(folder: Path) -> dict[str, tuple[int, bytes]]:
    """The mode of all that is below `folder`, with its bytes or its link's target."""
    found = {}
    for at, folders, files in os.walk(folder):
        for path in (Path(at, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else b""
            if stat.S_ISLNK(mode):
                content = os.fsencode(os.readlink(path))
            found[str(path.relative_to(folder))] = (mode, content)
    return found


def wait_until(condition: Callable[[], T], seconds: float = 30) -> T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.01)
    return value
