"""What ordinary programs ask of a kernel and its files. Prints the name of each that works."""

import errno
import fcntl
import mmap
import multiprocessing
import os
import pty
import socket
import sqlite3
import subprocess
from pathlib import Path


def pool():
    with multiprocessing.get_context("spawn").Pool(1) as workers:
        assert workers.map(abs, [-1, -2]) == [1, 2]


def unix_socket():
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind("/tmp/socket")
        server.listen()
        client.connect("/tmp/socket")
        client.send(b"x")
        assert server.accept()[0].recv(1) == b"x"


def own_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(("localhost", server.getsockname()[1]))
        client.send(b"x")
        assert server.accept()[0].recv(1) == b"x"


def fifo():
    os.mkfifo("/tmp/fifo")
    end = os.open("/tmp/fifo", os.O_RDWR)
    os.write(end, b"x")
    assert os.read(end, 1) == b"x"


def shared_mapping():
    Path("/tmp/mapped").write_bytes(bytes(4096))
    os.link("/tmp/mapped", "/tmp/other-name")
    with open("/tmp/mapped", "r+b") as one, open("/tmp/other-name", "r+b") as two:
        first, second = mmap.mmap(one.fileno(), 0), mmap.mmap(two.fileno(), 0)
        first[:1] = b"x"
        assert second[:1] == b"x"


def lock():
    with open("/tmp/lock", "w") as one, open("/tmp/lock") as two:
        fcntl.flock(one, fcntl.LOCK_EX)
        assert fails(errno.EWOULDBLOCK, fcntl.flock, two, fcntl.LOCK_EX | fcntl.LOCK_NB)


def deleted_while_open():
    with open("/tmp/gone", "w+") as file:
        os.unlink("/tmp/gone")
        file.write("abc")
        file.truncate(2)
        assert os.fstat(file.fileno()).st_size == 2


def attributes():
    Path("/tmp/file").touch()
    os.chmod("/tmp/file", 0o400)
    os.utime("/tmp/file", (1, 2))
    status = os.stat("/tmp/file")
    assert (status.st_mode & 0o777, status.st_mtime, status.st_uid) == (0o400, 2, os.getuid())
    assert fails(errno.EACCES, open, "/tmp/file", "w")
    assert fails(errno.EROFS, os.mkdir, "/usr/new") or fails(errno.EACCES, os.mkdir, "/usr/new")


def large_folder():
    names = {f"{number:0100}" for number in range(120)}
    os.mkdir("/tmp/large")
    for name in names:
        os.symlink("target", f"/tmp/large/{name}")
    assert sorted(os.listdir("/tmp/large")) == sorted(names)


def database():
    with sqlite3.connect("/tmp/database") as connection:
        connection.executescript(
            "pragma journal_mode=wal; create table t(a); insert into t values(1)"
        )
    assert sqlite3.connect("/tmp/database").execute("select a from t").fetchall() == [(1,)]


def terminal():
    ours, theirs = pty.openpty()
    os.write(theirs, b"x")
    assert os.read(ours, 1) == b"x"


def reopened_streams():
    script = "cat <(echo x) /dev/stdin > /dev/stdout; : > /dev/stderr"
    assert subprocess.check_output(["bash", "-c", script], input=b"y") == b"x\ny"


def fails(code, call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.errno == code
    return False


JOBS = [pool, unix_socket, own_server, fifo, shared_mapping, lock, deleted_while_open, attributes]
JOBS += [large_folder, database, terminal, reopened_streams]

if __name__ == "__main__":
    for job in JOBS:
        job()
        print(job.__name__, flush=True)
