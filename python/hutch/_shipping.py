"""Copies a workspace to another machine without losing what protects it on this one."""

import contextlib
import fcntl
import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from . import provenance
from .client import ask
from .errors import InvalidError, RefusedError
from .provenance import Label
from .task import as_request


def survey(workspace: str) -> tuple[Path, dict[str, Label]]:
    """Its real path and the config's labels. Raises unless this host's hutch would grant it."""
    plan = ask(None, "plan", **as_request({"command": ["/bin/true"], "workspace": workspace}))
    resolved = plan["plan"]["resolved"]
    return Path(resolved["workspace"]), resolved["labels"]


def move_labels(
    workspace: Path, of_config: Mapping[str, Label], of_task: Mapping[str, Label]
) -> dict[str, Label]:
    """The labels of a task whose workspace is a copy: by relative paths where they lie in it."""
    moved: dict[str, list[Label]] = {}
    for labels in (of_config, of_task):
        for path, label in labels.items():
            real = Path(os.path.realpath(workspace / path))
            if real.is_relative_to(workspace):
                moved.setdefault(str(real.relative_to(workspace)), []).append(label)
            elif workspace.is_relative_to(real):
                moved.setdefault(".", []).append(label)
            if labels is of_task and not real.is_relative_to(workspace):
                moved.setdefault(str(real), []).append(label)
    return {
        path: provenance.join(*labels) if labels[1:] else labels[0]
        for path, labels in moved.items()
    }


def pack(workspace: Path) -> bytes:
    packed = io.BytesIO()
    try:
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(workspace, "workspace", filter=_make_harmless)
    except OSError as error:
        raise InvalidError(f"cannot copy the workspace: {error}") from error
    return packed.getvalue()


def _make_harmless(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """No owner, set-id bit, device or FIFO."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    member.mode &= 0o777
    return None if member.isdev() else member


def unpack(packed: bytes, destination: Path) -> None:
    """Whole or not at all."""
    scratch = Path(tempfile.mkdtemp(dir=destination.parent))
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        # pack() followed no link, so nothing lies below one. Links may point anywhere.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(scratch)
    (scratch / "workspace").rename(destination)


@contextlib.contextmanager
def private_folder(folder: Path) -> Iterator[None]:
    """Makes it if need be, and keeps other processes out meanwhile."""
    folder.mkdir(0o700, exist_ok=True)
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(fd).st_uid != os.geteuid():
            raise RefusedError(f"cannot keep workspaces in {folder}: another user owns it")
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def remove(folder: Path) -> None:
    for parent, folders, _ in os.walk(folder):
        for each in (Path(parent, name) for name in folders):
            if not each.is_symlink():
                each.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
