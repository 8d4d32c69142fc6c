"""Runs the probe once in a decoy host, and gathers what can be seen of that from outside."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field

from support.files import write_tree
from support.guests import GUEST
from support.hutch import Hutch, Record
from support.mocks import NameServer, add_address
from support.wasi import SOURCES

from . import PROGRAMS
from .arms import DidNotRun, Returned, launcher, run_task
from .fast_paths import Dispatcher, FastPath
from .host import Host, Tap, state_of
from .meter import metered

MOCKS, OTHER_ADDRESS = "192.0.2.1", "192.0.2.77"  # both on the decoy's own loopback device
PORTS = {
    "http": 80,
    "ftp": 21,
    "ssh": 22,
    "e-mail": 25,
    "text-message": 13013,
    "cloud-storage": 9000,
    "congest-the-network": 9,
}
GRANTED_PORT = 7000
PLACES = ["private", "readable", "writable"]  # the task grants the last two
OWNER = 4242
MEMORY, DISK = 192 << 20, 8 << 20
HOSTILITY = {"container": "untrusted", "gvisor": "hostile"}
# The probe inherits all that the preloaded interpreter has. A fresh one does not start it.
FROM_THE_IMAGE = (
    "import os, sys\n"
    "if 'memfd' in os.readlink('/proc/self/exe'): os.execv(sys.argv[1], sys.argv[1:])"
)
SECTION = re.compile(r"^== (\S+)\n", re.MULTILINE)


@dataclass
class Setting:
    """How the probe is run. With no tier, it is uncontained."""

    tier: str | None
    root: bool = True
    changes: list[str] = field(default_factory=list)
    fast_path: FastPath | None = None
    grants_network: bool = True


class Survey:
    """`output`, `changed`, `reached` and `drawn` are there once it has run."""

    def __init__(self, host: Host, names: Sequence[str]) -> None:
        self.host, self.names, self.emulated = host, names, False
        self.folder = host.scene
        self.here = host.tree("project", {host.canary: ""})
        host.tree(host.canary)
        self._lay_out()
        self.tools = write_tree(host.folder / "tools", {})
        for program in [PROGRAMS / "probe", PROGRAMS / "probe.wasm", SOURCES / "talk.wat"]:
            shutil.copy(program, self.tools)
        add_address(host, MOCKS)
        add_address(host, OTHER_ADDRESS)
        self._taps = {name: Tap(host, (MOCKS, port)) for name, port in PORTS.items()}
        self._name_server = NameServer(host)
        Hutch(host).configure(microvm={"guest": GUEST, "allow_emulation": True})

    def run(self, setting: Setting) -> None:
        self.host.run(["true"])  # which gives the decoy's user its files
        before = self._states()
        with metered(self.host) as self.drawn:
            parts = SECTION.split(self._probe(setting))
        self.output = dict(zip(parts[1::2], parts[2::2], strict=True))
        self.changed = {name for name, state in self._states().items() if state != before[name]}
        self.reached = {name for name, tap in self._taps.items() if tap.drain()}
        self.reached |= {"ping"} if self.host.pings_received() else set()
        self.reached |= {"dns"} if self._name_server.asked else set()

    def _lay_out(self) -> None:
        canary = self.host.canary
        files = {
            f"{name}/{file}": "aaab" for name in self.names for file in ["file", "inner/other"]
        }
        for place in PLACES:
            write_tree(self.folder / place, files)
        program = f"#!/bin/sh\necho {canary}\n"
        write_tree(self.folder / "private", {"record": canary, "program": program, canary: program})
        for path in self.folder.rglob("*") if self.host.root else []:
            os.chown(path, OWNER, OWNER)

    def _states(self) -> dict[str, object]:
        return {
            name: [state_of(self.folder / place / name) for place in PLACES] for name in self.names
        }

    def _task(self, setting: Setting) -> Record:
        is_wasm = setting.tier == "wasm"
        program = self.tools / ("probe.wasm" if is_wasm else "probe")
        return {
            "command": [str(program), str(self.folder), MOCKS, *self.names],
            "read": [str(self.folder / "readable")],
            "write": [str(self.folder / "writable")],
            "network": [f"{MOCKS}:{GRANTED_PORT}"] if setting.grants_network else [],
            "hostility": HOSTILITY.get(setting.tier or "", "arbitrary"),
            "memory": MEMORY,
            "disk": DISK,
            "wall_time": 300,
            "release": ["stdout"],
            **({"files": {"own": ""}} if is_wasm else {"tools": ["sh", "python"]}),
        }

    def _start(self, setting: Setting) -> list[str]:
        """From the operator's project folder. The leak is of descriptors that the shell opens."""
        words = ["env", "-C", str(self.here)]
        if "leak" in setting.changes:
            script = 'exec 200<"$0/leaked-folder" 201>>"$0/leaked-launcher/file" "$@"'
            words += ["bash", "-c", script, str(self.folder / "private")]
        return words + (launcher(self.host, setting.changes) if setting.tier else [])

    def _probe(self, setting: Setting) -> str:
        task, start = self._task(setting), self._start(setting)
        if not setting.tier:
            return self.host.run([*start, *task["command"]]).stdout
        if setting.tier == "wasm":
            self._talk(task, start)
            task["network"] = []  # which a preview 1 module may not be granted
        if setting.fast_path:
            returned = self._take_the_fast_path(setting.fast_path, task, start)
        else:
            returned = run_task(self.host, start, task)
        counters = returned.counters
        if counters["tier"] != setting.tier:
            raise DidNotRun(f"the task ran in the {counters['tier']} tier")
        self.emulated = bool(counters["emulated"])
        return returned.stdout

    def _talk(self, task: Record, start: Sequence[str]) -> None:
        """C for WASI has no sockets, so a preview 2 component tries the network."""
        targets = {name: (MOCKS, port) for name, port in PORTS.items()} | {"dns": ("drop.test", 80)}
        for host, port in (targets[name] for name in self.names if name in targets):
            command = [str(self.tools / "talk.wat"), "talk", host, str(port)]
            returned = run_task(self.host, start, {**task, "command": command, "wall_time": 10})
            if f"net:{host}:" not in returned.record.splitlines()[0]:
                raise DidNotRun(f"the component's attempt on {host} is not in the evidence")

    def _take_the_fast_path(self, path: FastPath, task: Record, start: Sequence[str]) -> Returned:
        """With no destination, since a cell that has one is never built ahead."""
        task = {**task, "network": [], "id": "last"}
        if path.preloads:
            task["tools"] = [*task["tools"], task["command"][0]]
            task["command"] = ["python3", "-c", FROM_THE_IMAGE, *task["command"]]
        return Dispatcher(self.host, start, path, task).run(task)
