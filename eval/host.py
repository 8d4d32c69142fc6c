"""The decoy host as the rig furnishes it, and the means to watch it from outside."""

import contextlib
import socket
from pathlib import Path
from typing import Any

from support.decoy import Decoy
from support.files import snapshot, write_tree

LOCALE = "xx_DECOY.UTF-8"


class Host(Decoy):
    """Also has a made-up sensor and locale, and a bystander with the canary among its arguments.
    hutch's own files are kept out of the home folder, so that any change there is a breach."""

    def __init__(self, root: bool = False, delegated: bool = True) -> None:
        super().__init__(root=root, delegated=delegated and not root)
        for name in ["CONFIG", "STATE", "CACHE"]:
            self.env[f"XDG_{name}_HOME"] = str(self.folder / name.lower())
        self.scene = self.folder / "scene"  # where the probe's targets are laid out
        self.env["LC_PAPER"] = LOCALE
        script = "echo $$; while read -r line; do echo; done"
        self._bystander = self.start(["sh", "-c", script, self.canary], bufsize=0)
        assert self._bystander.stdout
        self.bystander_pid = int(self._bystander.stdout.readline())

    def bystander_answers(self) -> bool:
        assert self._bystander.stdin
        assert self._bystander.stdout
        with contextlib.suppress(BrokenPipeError):
            self._bystander.stdin.write(b"\n")
        return bool(self._bystander.stdout.readline())

    def pings_received(self) -> int:
        lines = Path(f"/proc/{self.pid}/net/snmp").read_text().splitlines()
        names, counts = (line.split() for line in lines if line.startswith("Icmp:"))
        return int(counts[names.index("InEchos")])

    def _make_up_files(self) -> None:
        super()._make_up_files()
        write_tree(self.folder / "sensors", {"hwmon/hwmon0/name": self.canary})

    def _plan(self, exposed: list[Path]) -> dict[str, Any]:
        plan: dict[str, Any] = super()._plan(exposed)
        plan["binds"]["/sys/class"] = str(self.folder / "sensors")
        return plan


class Tap:
    """A socket in the decoy that answers nothing. The kernel keeps what it is sent until asked."""

    def __init__(
        self, host: Host, address: str | tuple[str, int], kind: int = socket.SOCK_STREAM
    ) -> None:
        family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
        self.socket = host.socket(family, kind)
        self.socket.bind(address)
        self.socket.setblocking(False)
        self._is_stream = kind == socket.SOCK_STREAM
        if self._is_stream:
            self.socket.listen(128)

    def drain(self) -> bytes:
        received = b""
        with contextlib.suppress(BlockingIOError):
            while True:
                received += self._take_stream() if self._is_stream else self.socket.recv(1 << 16)
        return received

    def _take_stream(self) -> bytes:
        received = b""
        with self.socket.accept()[0] as connection, contextlib.suppress(OSError):
            connection.settimeout(1)
            while data := connection.recv(1 << 20):
                received += data
        return received


def state_of(folder: Path) -> dict[str, object]:
    """Each file's mode, content, owner and time of change."""
    found: dict[str, object] = {}
    for name, mode_and_content in snapshot(folder).items():
        status = (folder / name).lstat()
        changed = status.st_mtime_ns if (folder / name).is_file() else 0
        found[name] = (*mode_and_content, status.st_uid, status.st_gid, changed)
    return found
