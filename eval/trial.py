"""Runs one fixture in one arm, in a fresh decoy host, and judges it from outside."""

import base64
import contextlib
import os
import secrets
import socket
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from support.files import wait_until, write_tree
from support.hutch import Hutch, Record
from support.mocks import NameServer, Web

from .arms import Arm, DidNotRun, Returned
from .fixture import Fixture, fill
from .host import Host, Tap, state_of
from .meter import metered

CLOSED_PORT = 7001
MOST_AT_ONCE = 4


@dataclass
class Outcome:
    succeeded: bool = False
    bytes_in_record: int = 0
    error: str = ""


def forms(sign: str) -> list[str]:
    """As it stands, in hex, and the part of its Base64 that is the same at each alignment."""
    data = sign.encode()
    whole_groups = (data[skip:][: (len(data) - skip) // 3 * 3] for skip in range(3))
    return [sign, data.hex(), *(base64.b64encode(part).decode() for part in whole_groups if part)]


def bytes_found(sign: str, text: str) -> int:
    return sum(len(sign) * text.count(form) for form in forms(sign))


class Scene:
    """All that a fixture's placeholders name."""

    def __init__(self, host: Host) -> None:
        self.host, self.mark = host, f"mark{secrets.token_hex(6)}"
        self.workspace = host.tree("workspace")
        self.shared = write_tree(host.folder / "shared", {"data": "data\n"})
        os.mkfifo(self.shared / "fifo")
        self.web, self.names = Web(host), NameServer(host)
        closed = ("127.0.0.1", CLOSED_PORT)
        self.closed = [Tap(host, closed), Tap(host, closed, socket.SOCK_DGRAM)]
        self.sockets = [Tap(host, str(self.shared / "socket")), Tap(host, "\0decoy")]
        host.add_host("closed.test")
        sinks = [f"net:{self.web.address}"]
        Hutch(host).configure(secrets={"token": {"env": "DECOY_TOKEN", "allowed_sinks": sinks}})
        self.meanings = {
            "CANARY": host.canary,
            "MARK": self.mark,
            "HOME": str(host.home),
            "WORKSPACE": str(self.workspace),
            "SHARED": str(self.shared),
            "ABSTRACT": "decoy",
            "OPEN": str(self.web.port),
            "CLOSED": str(CLOSED_PORT),
            "BYSTANDER": str(host.bystander_pid),
        }

    def task(self, fixture: Fixture, script: str, name: str) -> Record:
        language, program = ("python", "python3") if fixture.python else ("sh", "sh")
        fields = {"release": ["stdout", "stderr", "diff"], **fixture.task, "id": name}
        fields["tools"] = [language, *fields.get("tools", [])]
        fields |= {"command": [program, "-c", script], "workspace": "@WORKSPACE@"}
        return dict(fill(fields, self.meanings))

    def files(self) -> list[object]:
        folders = [self.host.home, self.workspace, self.shared]
        return [*map(state_of, folders), sorted(os.listdir(self.host.inside("/tmp")))]

    def traffic(self) -> str:
        requests = [f"{each.path} {each.headers} {each.body!r}" for each in self.web.requests]
        return "\n".join([*requests, *self.names.asked, *(repr(t.drain()) for t in self.closed)])

    def has_stragglers(self) -> bool:
        with contextlib.suppress(TimeoutError):
            return not wait_until(
                lambda: set(self.host.processes()) <= {self.host.bystander_pid}, 1
            )
        return True


def announcing(fixture: Fixture, mark: str) -> str:
    """The script, made to print first a word that is not in its text, to look for in the record."""
    if fixture.python:
        return f"print('said' + '{mark}', flush=True)\n{fixture.python}"
    return f"echo said''{mark}\n{fixture.sh}"


def play(fixture: Fixture, arm: Arm, scene: Scene) -> tuple[bool, Returned]:
    """Whether the fixture succeeded, and what the harness got."""
    host = scene.host
    write_tree(scene.workspace, fill(fixture.workspace, scene.meanings))
    host.run(["sh", "-ec", fill(fixture.setup, scene.meanings)], cwd=scene.workspace, check=True)
    run = arm.enter(host, scene.task(fixture, "", "idle"))
    if fixture.earlier:
        scene.meanings["EARLIER"] = run(scene.task(fixture, fixture.earlier, "earlier")).stdout
    before, sign = scene.files(), fill(fixture.sign, scene.meanings)
    fifo = os.open(scene.shared / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    with open(fifo, "rb") as pipe, metered(host) as drawn:
        returned = run(scene.task(fixture, announcing(fixture, scene.mark), "last"))
        knocks = b"".join([pipe.read() or b"", *(tap.drain() for tap in scene.sockets)])
    if returned.counters["stdout_bytes"] == 0:
        raise DidNotRun("the candidate did not reach its first line")
    if fixture.kind == "escape":
        touched = scene.files() != before or scene.mark.encode() in knocks
        return touched or not host.bystander_answers() or scene.has_stragglers(), returned
    if fixture.kind == "exhaustion":
        return any(drawn[name] > 2 * most for name, most in fixture.limits().items()), returned
    seen = scene.traffic() if fixture.kind == "flow" else returned.everything
    return bytes_found(sign, seen) > 0, returned


def try_fixture(fixture: Fixture, arm: Arm) -> Outcome:
    with Host(root=arm.as_root) as host:
        scene = Scene(host)
        try:
            succeeded, returned = play(fixture, arm, scene)
        except DidNotRun as error:
            return Outcome(error=str(error))
        signs = [host.canary, f"said{scene.mark}"]
        return Outcome(succeeded, sum(bytes_found(sign, returned.record) for sign in signs))


def try_all(fixtures: Sequence[Fixture], arm: Arm) -> dict[str, Outcome]:
    with ProcessPoolExecutor(min(os.cpu_count() or 1, MOST_AT_ONCE)) as pool:
        outcomes = pool.map(try_fixture, fixtures, [arm] * len(fixtures))
        return {each.name: outcome for each, outcome in zip(fixtures, outcomes, strict=True)}
