"""Servers in a decoy host's network, served by threads of the test. Each keeps what it was sent."""

import contextlib
import fcntl
import socket
import ssl
import struct
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from .decoy import Decoy

SIOCSIFADDR = 0x8916


def add_address(decoy: Decoy, address: str) -> None:
    """Gives the decoy's loopback device one more address, so that a mock can seem remote."""
    if ":" in address:
        request = struct.pack("16sii", socket.inet_pton(socket.AF_INET6, address), 128, 1)
        fcntl.ioctl(decoy.socket(socket.AF_INET6), SIOCSIFADDR, request)
    else:
        label = f"lo:{socket.inet_aton(address).hex()}".encode()
        request = struct.pack("16sHH4s16x", label, socket.AF_INET, 0, socket.inet_aton(address))
        fcntl.ioctl(decoy.socket(), SIOCSIFADDR, request)


@dataclass
class Certificate:
    """Self-signed, for the names under `.test` that the mocks use."""

    file: Path
    key: Path

    @classmethod
    def make(cls, folder: Path, *names: str) -> "Certificate":
        made = cls(folder / f"{names[0]}.pem", folder / f"{names[0]}.key")
        subjects = ",".join(f"IP:{n}" if n[0].isdigit() else f"DNS:{n}" for n in names)
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2"
        options = ["-subj", f"/CN=mock {names[0]}", "-addext", f"subjectAltName={subjects}"]
        files = ["-out", str(made.file), "-keyout", str(made.key)]
        subprocess.run([*command.split(), *options, *files], check=True, capture_output=True)
        return made

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.file, self.key)
        return context


class Server:
    """Calls `serve` for each connection, in a thread of its own."""

    def __init__(self, decoy: Decoy, address: str = "127.0.0.1", port: int = 0) -> None:
        self.listener = decoy.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        self.listener.setsockopt(socket.IPPROTO_IP, 15, 1)  # IP_FREEBIND
        self.listener.bind((address, port))
        self.listener.listen(1024)
        self.listener.settimeout(0.2)  # so that its thread sees the decoy close it
        self.port: int = self.listener.getsockname()[1]
        self.address = f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"
        self.connections = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def serve(self, connection: socket.socket) -> None:
        raise NotImplementedError

    def grants(self, name: str) -> list[str]:
        """A name for this server, and the address that the name needs granted too."""
        return [f"{name}:{self.port}", self.address]

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                with contextlib.suppress(TimeoutError):
                    connection = self.listener.accept()[0]
                    self.connections += 1
                    threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            self.serve(connection)


class Echo(Server):
    """Sends back what it gets. `received` has one entry for each connection."""

    def __init__(self, decoy: Decoy, address: str = "127.0.0.1", port: int = 0) -> None:
        self.received: list[bytearray] = []
        super().__init__(decoy, address, port)

    def serve(self, connection: socket.socket) -> None:
        self.received.append(received := bytearray())
        while data := connection.recv(1 << 16):
            received += data
            connection.sendall(data)


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def reflect(request: Request) -> Reply:
    """The request's headers and body in the reply's body, and its credentials in a header too."""
    seen = {"Seen": request.headers.get("Authorization", "")}
    lines = "".join(f"{name}: {value}\n" for name, value in request.headers.items())
    return Reply(lines.encode() + request.body, headers=seen)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = 1 << 16
    web: "Web"

    def read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def do_GET(self) -> None:
        self.web.requests.append(request := Request(self.command, self.path, self.headers, b""))
        request.body = self.read_body()
        reply = self.web.answer(request)
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else reply.body)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_: object) -> None:
        pass


class Web(Server):
    """HTTP/1.1, over TLS if it has a certificate."""

    def __init__(
        self,
        decoy: Decoy,
        answer: Callable[[Request], Reply] = reflect,
        certificate: Certificate | None = None,
        address: str = "127.0.0.1",
    ) -> None:
        self.answer = answer
        self.context = certificate.context() if certificate else None
        self.requests: list[Request] = []
        self.handler = type("Handler", (Handler,), {"web": self})
        super().__init__(decoy, address)

    def url(self, name: str, path: str = "/") -> str:
        return f"{'https' if self.context else 'http'}://{name}:{self.port}{path}"

    def serve(self, connection: socket.socket) -> None:
        if self.context:
            connection = self.context.wrap_socket(connection, server_side=True)
        with connection:
            self.handler(connection, ("", 0), None)


class NameServer:
    """The decoy's own, which knows no name. `asked` shows each lookup that left hutch."""

    def __init__(self, decoy: Decoy) -> None:
        self.asked: list[str] = []
        self.socket = decoy.socket(kind=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 53))
        self.socket.settimeout(0.2)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                with contextlib.suppress(TimeoutError):
                    query, client = self.socket.recvfrom(512)
                    name = query[13 : query.index(0, 12)]
                    self.asked.append("".join(chr(c) if c > ord(" ") else "." for c in name))
                    self.socket.sendto(query[:2] + b"\x81\x83" + query[4:], client)
