"""A preloaded interpreter behaves as a fresh one, in a cell that is confined as any other."""

import json
import platform
import sys
import time

import pytest

from support import PROJECT
from support.files import wait_until, write_tree
from support.serve import Serve, outcome

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="preload is for x86-64")

PYTHON = "/usr/bin/python3"
VENV_PYTHON = PROJECT / ".venv/bin/python"
STREAMS = ["stdout", "stderr"]

DESCRIBE = """
import os, sys
print(sys.argv, sys.path, __name__, sorted(globals()), globals().get("__file__"), __spec__ is None)
print(sorted(os.environ.items()), os.getcwd(), sys.flags, sys.orig_argv, sys.stdin.read())
print(sys.modules["__main__"].__dict__ is globals(), sorted(os.listdir("/proc/self/fd")))
"""
CONFINEMENT = """
import os, resource
wanted = ("Uid", "Gid", "Cap", "NoNewPrivs", "Seccomp", "NSpid", "SigBlk", "SigIgn", "SigCgt")
print([line for line in open("/proc/self/status") if line.startswith(wanted)])
print([line.split()[4:6] for line in open("/proc/self/mountinfo")], os.listdir("/tmp"))
print(resource.getrlimit(resource.RLIMIT_CORE))
"""
PROGRAMS = [
    DESCRIBE,
    CONFINEMENT,
    "def f():\n    raise ValueError('x')\nf()",
    "print('unclosed'",
    "import sys; print('buffered', end=''); sys.exit(7)",
    "import sys; sys.exit('a message')",
    "left_open = open('/dev/stdout', 'w'); left_open.write('flushed at exit')",
    "import json\nclass A:\n    def __del__(self): print('freed', json.dumps(1))\na = A()",
    "import json; json.kept = open('/dev/stdout', 'w'); json.kept.write('flushed too')",
    "import json; json.dumps.kept = globals(); f = open('/dev/stdout', 'w'); f.write('and this')",
    "import atexit; atexit.register(print, 'last'); print('first')",
    "import sys; sys.excepthook = lambda *a: print(a[0], a[2].tb_next); 1 / 0",
    "import os, signal, time; os.kill(os.getpid(), signal.SIGINT); time.sleep(9)",
    "import os; os.abort()",
    "import threading, time; threading.Timer(0.05, print, ['late']).start()",
    "import multiprocessing as m\ndef f(x): return -x\nwith m.Pool(2) as p: print(p.map(f, [1]))",
    "import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(1)'])",
    "import sqlite3, ssl; print(len([bytes(1000) for _ in range(100_000)]))",
    "def f(n): return n and f(n - 1) + 1\nprint(f(998))",
    "import sys; sys.setrecursionlimit(50); print(sys.getrecursionlimit())\n"
    "def f(n): return n and f(n - 1) + 1\nprint(f(48))",
    "import sys; sys.setrecursionlimit(99999); print(len(repr(eval('[' * 150 + ']' * 150))))",
]


def told(result):
    assert "error" not in result, result
    evidence = result["evidence"]
    return evidence["exit_code"], evidence["resource_counters"]["outcome"], result["released"]


def assert_alike(hutch, tasks, modules=("json", "random")):
    tasks = [{"release": STREAMS, "stdin": "input", **task} for task in tasks]
    results = hutch.batch([*tasks, *({**task, "preload": modules} for task in tasks)])
    for fresh, preloaded in zip(results[: len(tasks)], results[len(tasks) :], strict=True):
        assert told(preloaded) == told(fresh)


def test_programs_behave_and_are_confined_as_in_a_fresh_interpreter(hutch):
    assert_alike(hutch, [{"command": [PYTHON, "-c", code, "an argument"]} for code in PROGRAMS])


@pytest.mark.one_user
def test_scripts_modules_and_options_behave_as_in_a_fresh_interpreter(hutch):
    files = {"app/main.py": DESCRIBE + "1 / 0", "app/__main__.py": DESCRIBE, "json.py": "print(0)"}
    words = [["app/main.py", "x"], ["-m", "app.main"], ["app"], ["missing.py"]]
    words += [["-I", "app/main.py"], ["-uB", "-W", "error", "-c", DESCRIBE], ["-c", "import json"]]
    tasks = [{"command": [PYTHON, *each], "files": files, "env": {"K": "v"}} for each in words]
    del files["json.py"]
    tasks.append({"command": [PYTHON, "-c", "import json"], "files": {"json.py": "print('mine')"}})
    tasks.append(
        {
            "command": [PYTHON, "-c", "import json"],
            "files": {"lib/json.py": "print('mine')"},
            "env": {"PYTHONPATH": "lib"},
        }
    )
    assert_alike(hutch, tasks)


@pytest.mark.one_user
def test_a_pytest_of_the_workspaces_own_is_run(hutch):
    task = {"command": [PYTHON, "-m", "pytest"], "files": {"pytest.py": "print('mine')"}}
    assert_alike(hutch, [task], modules=[])


def test_candidates_share_the_imports_and_neither_traces_nor_random_numbers(hutch):
    code = (
        "import sys; loaded = 'decimal' in sys.modules; import decimal, json, random\n"
        "print(json.dumps([loaded, id(decimal), hasattr(decimal, 'trace'), random.random()]))\n"
        "decimal.trace = 1"
    )
    task = {"command": [PYTHON, "-c", code], "preload": ["decimal", "random"], "release": STREAMS}
    printed = [json.loads(result["released"]["stdout"]) for result in hutch.batch([task] * 4)]
    loaded, addresses, traces, numbers = map(set, zip(*printed, strict=True))
    assert (loaded, len(addresses), traces, len(numbers)) == ({True}, 1, {False}, 4)


MARKS_ITS_PROGRAM = """
import contextlib, os
exe = "/proc/self/exe"
print(os.stat(exe).st_ino, os.listxattr(exe), os.stat(exe).st_mtime > 1)
for mark in (lambda: os.setxattr(exe, "user.mark", b"1"), lambda: os.utime(exe, (1, 1)),
             lambda: os.chmod(exe, 0)):
    with contextlib.suppress(OSError):
        mark()
for name in os.listdir("/proc/self/map_files"):
    with contextlib.suppress(OSError):
        print("reached", os.stat(f"/proc/self/map_files/{name}"))
"""


def test_a_candidate_cannot_mark_or_spoil_the_image_for_the_next(hutch):
    task = {"command": [PYTHON, "-c", MARKS_ITS_PROGRAM], "preload": [], "release": STREAMS}
    printed = [told(result)[2]["stdout"] for result in hutch.batch([task] * 2, "-j", 1)]
    inodes, rest = zip(*(each.split(" ", 1) for each in printed), strict=True)
    assert rest == ("[] True\n",) * 2
    assert inodes[0] != inodes[1]


def venv_with(decoy, packages):
    """Returns its interpreter."""
    venv = decoy.work / "venv"
    decoy.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
    write_tree(next(venv.glob("lib/*/site-packages")), packages)
    return str(venv / "bin/python")


# As glibc 2.41 keeps the state behind getrandom(), and BoringSSL its sign of a fork.
WIPED_ON_FORK = """
import mmap, os
state = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
state.madvise(18)  # MADV_WIPEONFORK
os.register_at_fork(after_in_child=lambda: state.write(b"drawn"))
"""


@pytest.mark.one_user
def test_memory_that_a_fork_wipes_is_not_shared(hutch, decoy):
    code = (
        "import os; from pool import state\n"
        "print(state[:5], flush=True); state[99] = 1\n"
        "os.wait() if os.fork() else print(state[99])"
    )
    run = hutch.run([venv_with(decoy, {"pool.py": WIPED_ON_FORK}), "-c", code], preload=["pool"])
    assert run.ok().stdout == f"{bytes(5)}\n0\n"


MAPS_A_LARGE_FILE = """
import ctypes as c, os
path = os.environ.get("LARGE") or os.path.dirname(__file__) + "/large"
if not os.path.exists(path):
    with open(path, "wb") as file:
        file.write(b"made" * (2 << 20))
with open(path, "rb") as file:
    mmap = c.CDLL(None).mmap
    mmap.restype = c.c_void_p
    start = mmap(None, c.c_size_t(7 << 20), 1, 2, file.fileno(), c.c_long(4096))
"""


@pytest.mark.one_user
@pytest.mark.parametrize(
    ("env", "expected"), [({}, "b'kept' True"), ({"LARGE": "/tmp/large"}, "b'made' False")]
)
def test_a_large_file_is_mapped_again_or_the_interpreter_starts_afresh(hutch, decoy, env, expected):
    files = {"big.py": MAPS_A_LARGE_FILE, "large": "x" * 4096 + "kept" * (2 << 20)}
    code = (
        "import big, ctypes, os\n"
        "print(ctypes.string_at(big.start, 4), 'resume' in os.readlink('/proc/self/exe'))\n"
        "assert '/large' in open('/proc/self/maps').read()\n"
        "assert len(os.listdir('/proc/self/fd')) == 4"
    )
    run = hutch.run([venv_with(decoy, files), "-c", code], preload=["big"], env=env)
    assert run.ok().stdout == expected + "\n"


@pytest.mark.one_user
def test_a_template_does_not_outlive_a_change_to_what_it_read(hutch, decoy):
    code = (
        "import os; here = os.path.dirname(__file__)\n"
        "TEXT = 'old' + open(here + '/data').read() + str(len(os.listdir(here + '/plugins')))\n"
        "try: from .local import TEXT\nexcept ImportError: pass"
    )
    changes = {
        "edited": ("__init__.py", code.replace("old", "new"), "newdata1"),
        "data": ("data", "other", "oldother1"),
        "listed": ("plugins/second", "", "olddata2"),
        "added": ("local.py", "TEXT = 'local'", "local"),
    }
    files = {"kit/__init__.py": code, "kit/data": "data", "kit/plugins/first": ""}
    folders = {name: decoy.tree(name, files) for name in changes}
    decoy.run([PYTHON, "-m", "compileall", "-q", *folders.values()], check=True)
    hutch.configure(toolchains={name: {"read": [str(path)]} for name, path in folders.items()})
    serve = Serve(decoy)
    time.sleep(2.1)  # a template of files that have only just changed is not kept

    def run(name):
        command = [PYTHON, "-c", "import kit; print(kit.TEXT, id(kit))"]
        task = {"command": command, "tools": [name], "env": {"PYTHONPATH": str(folders[name])}}
        result = serve.ask("run", task=task | {"preload": ["kit"], "release": STREAMS})
        return result["released"]["stdout"].split()

    for name, (file, content, text) in changes.items():
        assert run(name) == run(name)
        (folders[name] / "kit" / file).write_text(content)
        assert run(name)[0] == text


@pytest.mark.one_user
def test_an_editable_install_of_the_workspace_is_found(hutch, decoy):
    repo = decoy.tree("repo", {"src/own.py": "print('found')"})
    python = venv_with(decoy, {"own.pth": f"# a comment\n{repo}/src\n"})
    run = hutch.run([python, "-c", "import own"], workspace=repo, preload=[])
    assert run.ok().stdout == "found\n"


@pytest.mark.one_user
def test_a_run_can_be_cancelled_while_an_import_hangs(decoy):
    python = venv_with(decoy, {"slow.py": "import time; time.sleep(600)"})
    task = {"command": [python, "-c", ""], "preload": ["slow"], "wall_time": 600}
    serve = Serve(decoy)
    making = serve.send("run", task=task)
    wait_until(lambda: serve.processes("python"))
    waiting = serve.send("run", task=task)
    for number in (waiting, making):
        serve.ask("cancel", request=number)
        assert outcome(serve.reply(number)) == "cancelled"
    assert not serve.processes("python")


@pytest.fixture
def exposed():
    return [sys.base_prefix]


@pytest.mark.one_user
def test_numpy_computes_on_several_cores_and_is_seeded_anew(hutch):
    code = "import numpy as n; a = n.ones((400, 400)); print((a @ a).sum(), n.random.rand())"
    task = {"command": [str(VENV_PYTHON), "-c", code], "preload": ["numpy.random"], "cpu": 2}
    results = hutch.batch([{**task, "release": STREAMS}] * 2)
    first, second = (told(result)[2]["stdout"].split() for result in results)
    assert first[0] == second[0] == "64000000.0"
    assert first[1] != second[1]


def test_the_limits_hold(hutch):
    run = hutch.run([PYTHON, "-c", "b = b'x' * (300 << 20)"], preload=[], memory="64M")
    assert run.outcome == "memory"


@pytest.mark.one_user
def test_the_imports_see_neither_the_workspace_nor_the_grants(hutch, decoy):
    repo = decoy.tree("repo", {"own.py": ""})
    refusal = hutch.refusal(
        [PYTHON, "-c", ""], preload=["own"], workspace=repo, env={"PYTHONPATH": str(repo)}
    )
    assert "preload: ModuleNotFoundError: No module named 'own'" in refusal


@pytest.mark.one_user
@pytest.mark.parametrize(
    ("command", "fields", "cause"),
    [
        (["true"], {}, "must be python"),
        ([PYTHON, "-i", "-c", ""], {}, "must be python"),
        ([PYTHON, "-c", ""], {"hostility": "hostile"}, "container tier only"),
        ([PYTHON, "-c", ""], {"policy": [{"tool": "exec", "effect": "allow"}]}, "exec"),
    ],
)
def test_what_cannot_be_preloaded_is_refused(hutch, command, fields, cause):
    assert cause in hutch.refusal(command, preload=[], **fields)
