"""A service remembers the tools that it found, and yet plans each task as a new process would."""

import ctypes
import os
import select
import time
from pathlib import Path

import pytest

from support.serve import Serve

SETTLED_AFTER = 2.1  # seconds. A file that was changed more lately is not remembered
IN_OPEN = 0x20


def script(path, interpreter="/bin/cat"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n")
    path.chmod(0o755)


def rewrite_in_place(folder):
    path = folder / "second/tool"
    before = path.stat()
    script(path, "/bin/sed")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def repoint_the_link(folder):
    (folder / "link").unlink()
    (folder / "link").symlink_to("other")


def put_a_link_in_the_folders_place(folder):
    (folder / "second").rename(folder / "moved")
    (folder / "second").symlink_to("moved")


HOST_CHANGES = {
    "rewritten": rewrite_in_place,
    "repointed": repoint_the_link,
    "moved": put_a_link_in_the_folders_place,
    "shadowed": lambda folder: script(folder / "first/tool"),
    "searchable": lambda folder: script(folder / "absent/tool"),
    "unexecutable": lambda folder: (folder / "second/tool").chmod(0o644),
    "removed": lambda folder: (folder / "second/tool").unlink(),
    "matched": lambda folder: script(folder / "data/new/wanted"),
    "matched-below": lambda folder: script(folder / "data/empty/wanted"),
}


def toolchain(folder):
    return {"read": [f"{folder}/data/*/wanted"], "env": {"HEAP": "{heap_mib}"}}


def lay_out(decoy, name):
    folder = decoy.tree(name, {"first/.keep": "", "data/empty/.keep": "", "data/old/wanted": ""})
    script(folder / "second/tool")
    script(folder / "other/tool", "/bin/sed")
    (folder / "link").symlink_to("second")
    path = ":".join(str(folder / each) for each in ["absent", "first", "link"])
    return folder, {"command": ["tool"], "env": {"PATH": path}, "tools": [name]}


def plan(serve, task):
    reply = serve.reply(serve.send("plan", task=task))
    return reply.get("plan") or reply["error"]


def fresh_plan(decoy, task):
    serve = Serve(decoy)
    try:
        return plan(serve, task)
    finally:
        serve.process.communicate()


def opens(path, action):
    libc = ctypes.CDLL(None)
    with os.fdopen(libc.inotify_init()) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(path), IN_OPEN) >= 0
        action()
        return bool(select.select([events], [], [], 0)[0])


def remembered_plan(serve, task, program):
    first = plan(serve, task)
    assert "manifest" in first, first
    assert not opens(program, lambda: plan(serve, task))
    assert plan(serve, task) == first
    return first


def test_a_changed_host_file_is_never_served_from_the_cache(hutch, decoy):
    cases = {name: lay_out(decoy, name) for name in HOST_CHANGES}
    hutch.configure(toolchains={name: toolchain(folder) for name, (folder, _) in cases.items()})
    serve = Serve(decoy)
    time.sleep(SETTLED_AFTER)
    for name, (folder, task) in cases.items():
        before = remembered_plan(serve, task, folder / "second/tool")
        HOST_CHANGES[name](folder)
        assert before != plan(serve, task) == fresh_plan(decoy, task), name


@pytest.mark.one_user
def test_nor_is_one_that_was_changed_twice_within_a_tick_of_the_clock(hutch, decoy):
    folder, task = lay_out(decoy, "kit")
    serve = Serve(decoy)

    def is_read_again():
        script(folder / "second/tool")
        plan(serve, task | {"tools": []})
        return opens(folder / "second/tool", lambda: plan(serve, task | {"tools": []}))

    time.sleep(SETTLED_AFTER)
    assert is_read_again()


@pytest.mark.one_user
def test_nor_is_another_task_or_config(hutch, decoy):
    folder, task = lay_out(decoy, "kit")
    workspace = decoy.tree("workspace")
    script(workspace / "interpreter")
    script(folder / "second/tool", workspace / "interpreter")
    task |= {"workspace": str(workspace)}
    hutch.configure(toolchains={"kit": toolchain(folder)})
    serve = Serve(decoy)
    time.sleep(SETTLED_AFTER)
    before = remembered_plan(serve, task, folder / "second/tool")

    for change in [
        {"files": {"interpreter": "#!/bin/sed\n"}},
        {"env": {"PATH": str(folder / "other")}},
        {"tools": ["kit", "sh"]},
        {"memory": "64M"},
        {"write": [str(folder / "second")]},
    ]:
        assert before != plan(serve, task | change) == fresh_plan(decoy, task | change), change
    for config in [
        {"toolchains": {"kit": {"read": [str(folder / "first")]}}},
        {"toolchains": {"kit": toolchain(folder)}, "protected": [str(folder / "data/old")]},
    ]:
        hutch.configure(**config)
        assert before != plan(serve, task) == fresh_plan(decoy, task), config


@pytest.mark.one_user
@pytest.mark.parametrize("program", ["python3", "sh", "cc", "git"])
def test_a_remembered_toolchain_is_whole(decoy, program):
    serve = Serve(decoy)
    task = {"command": [program], "network": ["example.test:443"]}
    first = plan(serve, task)
    held = Path(f"/proc/{serve.process.command_pid}/fd").iterdir()
    [cache] = [fd for fd in held if "resolutions" in os.readlink(fd)]
    if not cache.stat().st_size:
        pytest.skip("the system's programs are on a file system that may change unseen")
    assert "manifest" in first
    assert plan(serve, task) == first
