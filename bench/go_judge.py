"""A go-judge server on loopback, spoken to directly, so that no client library is timed with it."""

import json
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPResponse
from pathlib import Path

from .harness import Bench
from .rivals import MEMORY, PROCESSES, SECONDS, in_memory

CGROUPS = Path("/sys/fs/cgroup")
PATIENCE = 10  # seconds, for the server to start or to end
LIMITS = {
    "memoryLimit": MEMORY,
    "procLimit": PROCESSES,
    "cpuLimit": SECONDS * 10**9,
    "clockLimit": SECONDS * 10**9,
    "cpuRateLimit": 1000,  # one core
    "stackLimit": 8 << 20,
}
STREAMS = [{"content": ""}, {"name": "stdout", "max": 1 << 20}, {"name": "stderr", "max": 1 << 20}]


class Client:
    def __init__(self, connection: socket.socket, token: str) -> None:
        self.connection = connection
        self.token = token

    def time(self, command: Sequence[str]) -> float:
        """Seconds from sending the request to having its reply, which must be `Accepted`."""
        run = {"args": command, "env": ["PATH=/usr/bin:/bin"], "files": STREAMS, **LIMITS}
        body = json.dumps({"cmd": [run]})
        request = (
            f"POST /run HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        ).encode()
        start = time.perf_counter()
        self.connection.sendall(request)
        self.connection.recv(1, socket.MSG_PEEK)
        seconds = time.perf_counter() - start
        with HTTPResponse(self.connection) as response:
            response.begin()
            reply = response.read()
        if response.status != 200 or json.loads(reply)[0]["status"] != "Accepted":
            raise RuntimeError(f"go-judge gave {response.status} {reply!r}")
        return seconds


def time_shared(clients: Sequence[Client], commands: Sequence[Sequence[str]]) -> float:
    """Seconds for all of the commands, when each client takes the next as it comes free."""
    waiting = iter(commands)
    start = time.perf_counter()
    with ThreadPoolExecutor(len(clients)) as threads:
        list(threads.map(lambda client: sum(map(client.time, waiting)), clients))
    return time.perf_counter() - start


def obstacle() -> str | None:
    if os.getuid():
        return "go-judge needs root for its cgroups"
    if (CGROUPS / "cgroup.controllers").exists() and not systemd_answers():
        return "on cgroup v2 without systemd, go-judge moves every process that shares its cgroup"
    return None


def systemd_answers() -> bool:
    return Path("/run/systemd/system").exists() and Path("/run/dbus/system_bus_socket").exists()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def connect(port: int, server: "subprocess.Popen[bytes]", log: Path) -> socket.socket:
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            time.sleep(0.02)
    raise RuntimeError(f"go-judge did not start: {log.read_text(errors='replace')}")


def end(server: "subprocess.Popen[bytes]", cgroup: str) -> None:
    """It leaves its cgroups behind on v1. On v2 they are in a scope, which systemd removes."""
    server.terminate()
    try:
        server.wait(PATIENCE)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
    for top in CGROUPS.glob(f"*/{cgroup}"):
        for folder, _, _ in os.walk(top, topdown=False):
            Path(folder).rmdir()


@contextmanager
def go_judge(bench: Bench, path: str) -> Iterator[list[Client]]:
    """Two clients of a server with two containers, each with go-judge's default mounts."""
    folder, port, token = bench.folder("go-judge"), free_port(), secrets.token_hex()
    cgroup, log = f"go-judge-bench-{secrets.token_hex(4)}", folder / "log"
    command = [path, f"-http-addr=127.0.0.1:{port}", f"-cgroup-prefix={cgroup}", "-no-fallback"]
    command += ["-parallelism=2", "-pre-fork=2", "-enable-cpu-rate", "-container-cred-start=10000"]
    env = bench.env | {"ES_AUTH_TOKEN": token}
    # Its default store is in memory too, but any other go-judge shares it, and each removes it.
    with in_memory() as store, log.open("wb") as output:
        command += [f"-dir={store}", "-release", "-silent"]
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
        try:
            with connect(port, server, log) as first, connect(port, server, log) as second:
                yield [Client(first, token), Client(second, token)]
        finally:
            end(server, cgroup)
