"""2 GiB over loopback, direct and through the broker, and what a broker adds to a launch."""

import contextlib
import json
import socket
import threading
from collections.abc import Iterator

from ..harness import HUTCH, Bench, Row

BLOCK, BLOCKS = 1 << 20, 2048
CLIENT = f"""
import socket, sys
connection, block = socket.create_connection(("127.0.0.1", sys.argv[1])), bytearray({BLOCK})
connection.sendall(sys.argv[2].encode())
if sys.argv[2] == "u":
    for _ in range({BLOCKS}):
        connection.sendall(block)
    connection.shutdown(socket.SHUT_WR)
total = sum(iter(lambda: connection.recv_into(block), 0))
assert total == ({BLOCK * BLOCKS} if sys.argv[2] == "d" else 1)
"""


def answer(connection: socket.socket) -> None:
    """Sends the bytes for a "d". For a "u" it takes them, and sends one back if all came."""
    block = bytearray(BLOCK)
    if connection.recv(1) == b"d":
        for _ in range(BLOCKS):
            connection.sendall(block)
    elif sum(iter(lambda: connection.recv_into(block), 0)) == BLOCK * BLOCKS:
        connection.sendall(b".")


def serve(listener: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            with listener.accept()[0] as connection:
                answer(connection)


def transfers(bench: Bench, port: int) -> Iterator[Row]:
    for name, most in [("download", 2), ("upload", None)]:
        client = ["/usr/bin/python3", "-IS", "-c", CLIENT, str(port), name[0]]
        relayed = [str(HUTCH), "run", "--net", f"127.0.0.1:{port}", "--", *client]
        times = bench.interleave({f"direct {name}": client, f"relayed {name}": relayed}, rounds=5)
        direct, through = times.values()
        yield from [direct.row(), through.row(), through.against(direct, at_most=most)]


def launches(bench: Bench, port: int) -> Iterator[Row]:
    secret = {"env": "LANG", "allowed_sinks": [f"net:127.0.0.1:{port}"]}
    folder = bench.folder("operator", {"config.json": json.dumps({"secrets": {"key": secret}})})
    run = [str(HUTCH), "run", "--config", str(folder / "config.json")]
    grant = ["--net", f"127.0.0.1:{port}"]
    options = {"no network": [], "a destination": grant, "a secret": [*grant, "--secret", "key"]}
    commands = {name: [*run, *more, "--", "/bin/true"] for name, more in options.items()}
    yield from (times.row() for times in bench.interleave(commands, rounds=50).values())


def measure(bench: Bench) -> Iterator[Row]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        yield from transfers(bench, listener.getsockname()[1])
        yield from launches(bench, listener.getsockname()[1])
        listener.shutdown(socket.SHUT_RDWR)
