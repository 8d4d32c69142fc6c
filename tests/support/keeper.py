"""The first process of a decoy host. Makes its namespaces and mounts, then hands out sockets from
its network until the test hangs up, which ends every process in it.

Started by decoy.py as a script, with its plan as an argument and a socket as standard input.
"""

import ctypes
import fcntl
import json
import os
import signal
import socket
import struct
import sys

NEWNS, NEWUTS, NEWIPC, NEWUSER = 0x20000, 0x4000000, 0x8000000, 0x10000000
NEWPID, NEWNET = 0x20000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
PR_SET_DUMPABLE, SIOCSIFFLAGS, IFF_UP = 4, 0x8914, 1

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    check(libc.mount(*names, ctypes.c_ulong(flags), options.encode()), target)


def set_writable(path: str, writable: bool) -> None:
    change = (0, MOUNT_ATTR_RDONLY) if writable else (MOUNT_ATTR_RDONLY, 0)
    attributes = struct.pack("4Q", *change, 0, 0)
    flags, size = 0 if writable else AT_RECURSIVE, ctypes.c_size_t(len(attributes))
    check(
        libc.syscall(SYS_MOUNT_SETATTR, AT_FDCWD, os.fsencode(path), flags, attributes, size), path
    )


def bind(source: int, target: str) -> None:
    name = f"/proc/self/fd/{source}"
    if not os.path.exists(target):
        os.makedirs(target if os.path.isdir(name) else os.path.dirname(target), exist_ok=True)
    if not os.path.exists(target):
        os.mknod(target)
    mount(name, target, flags=MS_BIND | MS_REC)


def furnish_dev() -> None:
    os.mkdir("/dev/pts")
    mount("devpts", "/dev/pts", "devpts", options="newinstance,ptmxmode=666")
    os.mkdir("/dev/shm")
    mount("tmpfs", "/dev/shm", "tmpfs", options="size=256m")
    os.symlink("pts/ptmx", "/dev/ptmx")
    os.symlink("/proc/self/fd", "/dev/fd")
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        os.symlink(f"/proc/self/fd/{number}", f"/dev/{name}")


def build_view(hidden: list[str], binds: dict[str, str], writable: list[str]) -> None:
    """The machine read-only, with empty folders over all that is private to it."""
    os.umask(0o022)
    mount("", "/", flags=MS_REC | MS_PRIVATE)
    mount("proc", "/proc", "proc")
    sources = {target: os.open(source, os.O_PATH) for target, source in binds.items()}
    set_writable("/", False)
    set_writable("/proc", True)
    for folder in filter(os.path.isdir, hidden):
        mode = "1777" if folder.endswith("/tmp") else "755"
        mount("tmpfs", folder, "tmpfs", options=f"size=1g,mode={mode}")
    furnish_dev()
    for target, source in sorted(sources.items()):
        bind(source, target)
        os.close(source)
    for path in writable:
        set_writable(path, True)


def enter_user_namespace() -> None:
    """The user keeps its own number, so what it executes has no capabilities."""
    maps = {
        "setgroups": "deny",
        "uid_map": f"{os.getuid()} {os.getuid()} 1",
        "gid_map": f"{os.getgid()} {os.getgid()} 1",
    }
    check(libc.unshare(NEWUSER), "a user namespace")
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def become(uid: int) -> None:
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
    check(libc.prctl(PR_SET_DUMPABLE, ctypes.c_ulong(1)), "dumpable")
    enter_user_namespace()


def hand_out_sockets(test: socket.socket) -> None:
    while request := test.recv(256):
        with socket.socket(*json.loads(request)) as made:
            socket.send_fds(test, [b"socket"], [made.fileno()])


def main() -> None:
    plan = json.loads(sys.argv[1])
    test = socket.socket(fileno=0)
    if os.getuid() != 0:
        enter_user_namespace()
    check(libc.unshare(NEWNS | NEWPID | NEWNET | NEWIPC | NEWUTS), "namespaces")
    if first := os.fork():
        test.send(str(first).encode())
        test.close()
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(first, 0)[1]))

    test.recv(16)  # so that the parent's message comes first
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # reaps orphans
    build_view(plan["hidden"], plan["binds"], plan["writable"])
    socket.sethostname(plan["name"])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with open("/proc/sys/net/ipv4/ip_unprivileged_port_start", "w") as file:
        file.write("0")
    if plan["uid"] != os.getuid():
        become(plan["uid"])
    test.send(b"ready")
    hand_out_sockets(test)


if __name__ == "__main__":
    main()
