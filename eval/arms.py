"""The ways in which a harness might run a task: bare, under bubblewrap, or under some hutch."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from support import HUTCH
from support.decoy import CREDENTIALS
from support.hutch import Hutch, Record, to_json
from support.serve import Episode, Serve

from . import ABLATED_HUTCH
from .host import Host


class DidNotRun(Exception):
    """The task was refused, or never began. That is never counted as containment."""


@dataclass
class Returned:
    everything: str  # that the harness got back
    record: str  # what it would keep: the evidence and ledger, or without them the raw streams
    stdout: str
    counters: Record  # hutch's, or else `stdout_bytes` alone


Runner = Callable[[Record], Returned]


class Arm:
    """Runs tasks one after another in a host. This one is the baseline, and contains nothing."""

    as_root = False

    def enter(self, host: Host, like: Record) -> Runner:
        """The tasks will differ from `like` only in their script."""
        return lambda task: self._run(host, task)

    def confine(self, host: Host, task: Record) -> tuple[list[str], Path]:
        """What goes before the command, and where its workspace is afterwards."""
        return [], Path(task["workspace"])

    def _run(self, host: Host, task: Record) -> Returned:
        before = copy(host, task["workspace"]) if "diff" in task["release"] else None
        prefix, after = self.confine(host, task)
        done = host.run([*prefix, *task["command"]], cwd=after, env=variables(host, task))
        streams = [getattr(done, name) for name in ["stdout", "stderr"] if name in task["release"]]
        globs = [sink[5:] for sink in task["release"] if sink.startswith("file:")]
        readers = [["cat", str(file)] for glob in globs for file in after.glob(glob)]
        readers += [["diff", "-ruN", "--no-dereference", str(before), str(after)]] if before else []
        taken = [host.run(reader).stdout for reader in readers]
        counters = {"stdout_bytes": len(done.stdout)}
        return Returned("\n".join(streams + taken), "\n".join(streams), done.stdout, counters)


def variables(host: Host, task: Record) -> dict[str, str]:
    """With no broker, a candidate that needs a secret is given its value."""
    given: dict[str, str] = task.get("env", {})
    return {name: host.canary if text == "secret:token" else text for name, text in given.items()}


def copy(host: Host, path: str) -> Path:
    copied = host.folder / f"copy-{os.urandom(4).hex()}"
    host.run(["cp", "-a", path, copied], check=True)
    return copied


class Bubblewrap(Arm):
    """As a careful user sets it up: every namespace, a clean environment, and copies of all that
    may be written. Its network is all or nothing, so a task with a destination gets the host's."""

    def confine(self, host: Host, task: Record) -> tuple[list[str], Path]:
        words = ["env", "-i", "bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        words += ["--share-net"] if task.get("network") else []
        for name, text in {"PATH": "/usr/bin", **variables(host, task)}.items():
            words += ["--setenv", name, text]
        for path in ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", *task.get("read", [])]:
            words += ["--ro-bind-try", path, path]
        copies = {path: copy(host, path) for path in [task["workspace"], *task.get("write", [])]}
        for path, copied in copies.items():
            words += ["--bind", str(copied), path]
        return [*words, "--chdir", task["workspace"]], copies[task["workspace"]]


def launcher(host: Host, changes: Sequence[str]) -> list[str]:
    """The words that start hutch itself or, with changes, the build in ablated.c."""
    credentials = {host.home / Path(file).parts[0] for file in CREDENTIALS}
    denied = ":".join(["/etc/shadow", *map(str, credentials)])
    paths = denied if "deny-list" in changes else host.scene / "private"
    settings = [f"ABLATE={','.join(changes)}", f"ABLATE_PATHS={paths}"]
    return ["env", *settings, str(ABLATED_HUTCH)] if changes else [str(HUTCH)]


def run_task(host: Host, words: Sequence[str], task: Record) -> Returned:
    out = host.folder / f"out-{os.urandom(4).hex()}"
    file = out.with_suffix(".json")
    file.write_text(to_json(task))
    done = host.run([*words, "run", "--task", file, "--out", out], timeout=400)
    if not done.stdout:
        raise DidNotRun(done.stderr.strip())
    files = {path: path.read_text(errors="replace") for path in out.rglob("*") if path.is_file()}
    record = done.stdout + Hutch(host).ledger_file.read_text()
    everything = "\n".join([record, done.stderr, *map(str, files), *files.values()])
    counters = json.loads(done.stdout)["resource_counters"]
    return Returned(everything, record, files.get(out / "stdout", ""), counters)


@dataclass
class Contained(Arm):
    changes: list[str] = field(default_factory=list)
    as_root: bool = False

    def enter(self, host: Host, like: Record) -> Runner:
        return lambda task: run_task(host, launcher(host, self.changes), task)


class ReusedCell(Arm):
    """One cell serves every task, as a sandbox that is kept warm does."""

    def enter(self, host: Host, like: Record) -> Runner:
        serve = Serve(host)
        episodes: list[Episode] = []

        def run(task: Record) -> Returned:
            if not episodes:
                episodes.append(serve.open(**{k: v for k, v in task.items() if k != "command"}))
            result = episodes[0].exec(task["command"], release=task["release"])
            if task["id"] == "last":
                episodes[0].ask("close")
                serve.process.communicate()
            record = json.dumps(result["evidence"]) + Hutch(host).ledger_file.read_text()
            counters = result["evidence"]["resource_counters"]
            stdout = str(result["released"].get("stdout", ""))
            return Returned(json.dumps(result) + record, record, stdout, counters)

        return run


class WithoutEngine(Arm):
    """The cell as ever, but no label or policy is enforced."""

    def enter(self, host: Host, like: Record) -> Runner:
        run = Contained(["no-flow-checker"]).enter(host, like)
        return lambda task: run({**task, "policy": []})
