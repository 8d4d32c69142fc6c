"""Git repositories, and diffs applied to copies of workspaces."""

import os
import stat
import subprocess
from pathlib import Path

from .files import snapshot

GIT_ENV = {
    "PATH": "/usr/bin:/bin",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@decoy.test",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@decoy.test",
}


def git(folder: Path, *arguments: str | Path) -> None:
    subprocess.run(["git", *arguments], cwd=folder, env=GIT_ENV, check=True)


def commit_all(folder: Path) -> Path:
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
    return folder


def as_git_sees(folder: Path) -> dict[str, tuple[str, bytes]]:
    """Files and links outside `.git`, with as much of their modes as a diff can carry."""
    return {
        name: ("link" if stat.S_ISLNK(mode) else "program" if mode & 0o100 else "file", content)
        for name, (mode, content) in snapshot(folder).items()
        if (stat.S_ISLNK(mode) or stat.S_ISREG(mode)) and ".git" not in Path(name).parts
    }
