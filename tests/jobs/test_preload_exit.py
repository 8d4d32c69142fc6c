"""A preloaded interpreter holds the usual modules and is not taken apart at exit, and no ordinary
program can tell."""

import platform
import sys

import pytest

from support import PROJECT, humaneval

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="preload is for x86-64"),
    pytest.mark.one_user,
]

PYTHON = "/usr/bin/python3"
NOISY = "class Noisy:\n    def __del__(self): print('freed')\n"
DATABASE = (
    "import sqlite3; db = sqlite3.connect('db'); db.execute('pragma journal_mode=wal')\n"
    "db.execute('create table t(x)'); db.commit()\n"
)
HELD_BY_TYPING = "import typing\nclass Node:\n    def f(self): pass\ntyping.Optional[Node]\n"

LEANING_ON_EXIT = {
    "an unclosed file": "f = open('out', 'w'); f.write('text')",
    "a file in a class": "class A: f = open('out', 'w')\nA.f.write('text')",
    "a file in an import": "import json; json.f = open('out', 'w'); json.f.write('text')",
    "a file under typing's cache": HELD_BY_TYPING + "f = open('out', 'w'); f.write('text')",
    "a temporary file": "import tempfile; f = tempfile.NamedTemporaryFile(dir='.'); f.write(b'x')",
    "a temporary folder": "import tempfile; d = tempfile.TemporaryDirectory(dir='.')\n"
    "open(d.name + '/f', 'w').write('x')",
    "a zip file": "import zipfile; z = zipfile.ZipFile('z', 'w')\n"
    "z.writestr(zipfile.ZipInfo('a'), 'b')",
    "a database": DATABASE,
    "a database under typing's cache": DATABASE + HELD_BY_TYPING,
    "a database in another namespace": f"exec({DATABASE + HELD_BY_TYPING!r}, {{}})",
    "__del__": NOISY + "a = Noisy()",
    "__del__ in a cycle": NOISY + "a = Noisy(); a.me = a",
    "__del__ in a function of an import": NOISY + "import json; json.dumps.kept = Noisy()",
    "__del__ in sys": NOISY + "import sys; sys.kept = Noisy()",
    "__del__ in builtins": NOISY + "import builtins; builtins.kept = Noisy()",
    "__del__ under typing's cache": NOISY + HELD_BY_TYPING + "a = Noisy()",
    "__del__ in a traceback": NOISY + "def f(a): 1 / 0\nf(Noisy())",
    "__del__ that raises": "class A:\n    def __del__(self): raise SystemExit(4)\n"
    "import sys; sys.unraisablehook = lambda u: print(u.exc_type); a = A()",
    "a generator": "def g():\n    try: yield\n    finally: print('closed')\nx = g(); next(x)",
    "a finalizer": "import weakref\nclass A: pass\na = A(); weakref.finalize(a, print, 'final')",
    "a thread": "import threading; threading.Timer(0.05, print, ['late']).start()",
    "a daemon thread": "import threading, time\n"
    "threading.Thread(target=time.sleep, args=[99], daemon=True).start(); print('done')",
    "a pool of threads": "from concurrent.futures import ThreadPoolExecutor as P; import time\n"
    "P().submit(lambda: time.sleep(0.05) or print('late'))",
    "atexit": "import atexit; atexit.register(print, 1); atexit.register(print, 2); exit(3)",
    "atexit that exits": "import atexit, os; atexit.register(os._exit, 5); print('lost')",
    "logging": "import logging; logging.basicConfig(filename='log'); logging.warning('kept')",
    "buffered C output": "import ctypes; ctypes.CDLL(None).printf(b'from C'); print('Python')",
    "a C file": "import ctypes as c; C = c.CDLL(None); C.fopen.restype = c.c_void_p\n"
    "C.fputs(b'text', c.c_void_p(C.fopen(b'out', b'w')))",
    "C output and os._exit": "import ctypes, os; ctypes.CDLL(None).printf(b'lost'); os._exit(2)",
    "a process": "import multiprocessing as m, time\n"
    "m.Process(target=lambda: time.sleep(0.05) or print('child')).start()",
    "a fork": "import os, sys; print('twice')\nif os.fork(): print(os.wait()[1])\n"
    "else: sys.exit(6)",
    "a closed stdout": "import sys; print('first'); sys.stdout.close()",
    "a broken stdout": "import os; print('lost'); os.close(1)",
    "a stdout without flush": "import sys\nclass W:\n    write = len\n"
    "    def __repr__(self): return 'W'\nsys.stdout = W()",
    "a stdout that is a file": "import sys; print(1); sys.stdout = open('out', 'w'); print(2)",
    "a hook that exits": "import sys; sys.excepthook = lambda *a: sys.exit(9); 1 / 0",
    "a file held by a module that was preloaded": "import typing; typing.f = open('out', 'w')\n"
    "typing.f.write('text')",
    "a weak reference": "import _weakref\nclass A: pass\na = A()\n"
    "r = _weakref.ref(a, lambda _: print('gone')); import json; json.r = r",
    "__del__ in a module that an unseen one uses": NOISY + "import collections as c; c.a = Noisy()",
    "a rewrapped stdout": "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.detach())\n"
    "print(3)",
    "a detached stdout": "import sys; sys.stdout.detach().write(b'x')",
    "no os._exit": "import os; os._exit = None; print(1)",
    "other built-ins": "import builtins as b; b.any = b.len = b.map = b.type = b.vars = None",
    "a metaclass": "class M(type):\n    def __getattribute__(c, n): print(n); return {}[n]\n"
    "    def __hash__(c): return print('hashed')\nclass A(metaclass=M): pass\na = A()",
    "a frozen file": "import gc; f = open('out', 'w'); f.write('text'); gc.freeze()",
    "a proxy": "import _weakref\nclass A: pass\na = A(); import sys\n"
    "sys.p = _weakref.proxy(a, lambda _: print('gone'))",
    "a raw thread": "import _thread, time; _thread.start_new_thread(time.sleep, (99,)); print(1)",
    "a full stdout": "import os; print('lost'); os.dup2(os.open('/dev/full', os.O_WRONLY), 1)",
    "both streams in one file": "import os, sys; os.dup2(1, 2); print(1); sys.stderr.write('2')",
    "an interrupt": "raise KeyboardInterrupt",
    **{
        f"exit({code})": f"import sys; sys.exit({code})"
        for code in ["None", "True", "-1", "256", "2**70", "'text'", "0.0", "(1, 2)"]
    },
}

MODULES = "import sys; print(sorted(n for n in sys.modules if n not in ('gc', 'atexit')))"
MINE = "import sys; sys.dont_write_bytecode = True; open('{}.py', 'w').write('print(\"mine\")')\n"
USUAL = "bisect collections copy functools heapq itertools json math random re string typing"
LEANING_ON_IMPORTS = {
    "nothing": MODULES,
    **{name: f"import {name}; {MODULES}; print(dir({name}), {name})" for name in USUAL.split()},
    "a part": f"import json.scanner, json; print(dir(json)); {MODULES}",
    "what a package does not import": "import collections; collections.abc",
    "the same once another has": "import collections, typing; print(collections.abc.Sized)",
    "the same from it": "from collections import abc; print(abc.Sized)",
    "one that is not preloaded": f"import dataclasses, fractions; {MODULES}",
    "a module that the program writes": MINE.format("heapq") + "import heapq",
    "one that another imports": MINE.format("copyreg") + "import copy",
    "one in a folder that it adds": "import os, sys; os.mkdir('lib'); sys.path.insert(0, 'lib')\n"
    + MINE.format("lib/string")
    + "import string",
    "an emptied path": "import sys; sys.path.clear(); import json",
    "a refused one": "import sys; sys.modules['json'] = None; import json",
    "a refused part": "import sys; sys.modules['_json'] = None; import json\n"
    "print(json.scanner.c_make_scanner)",
    "a hook": "import builtins as b; real = b.__import__\n"
    "b.__import__ = lambda name, *rest: print(name) or real(name, *rest)\nimport bisect",
    "a stubbed os": "import os; os.listdir = os.stat = os.getcwd = None; import heapq",
    "a spec": "import importlib.util as u; print(u.find_spec('json').origin); import json\n"
    "print(json.__spec__.origin, type(json.__loader__))",
    "a reload": "import importlib, string; string.digits = ''\n"
    "print(importlib.reload(string).digits)",
    "a second import": "import sys, re; del sys.modules['re']; import re as new; print(new is re)",
    "a seed": "import random; random.seed(1); print(random.random())",
    "threads": "import threading\ndef f(): import typing, json; json.dumps(typing.List[int], 1)\n"
    "threading.excepthook = lambda failure: print(failure.exc_type.__name__ + '\\n', end='')\n"
    "for _ in range(8): threading.Thread(target=f).start()",
}


def observed(result):
    assert "error" not in result, result
    evidence = result["evidence"]
    return evidence["exit_code"], evidence["resource_counters"]["outcome"], result["released"]


def assert_alike(hutch, programs, modules=()):
    tasks = [
        {
            "command": [PYTHON, "main.py"],
            "files": {"main.py": source},
            "release": ["stdout", "stderr", "file:**"],
        }
        for source in programs.values()
    ]
    fresh = hutch.batch(tasks)
    preloaded = hutch.batch({**task, "preload": list(modules)} for task in tasks)
    assert dict(zip(programs, map(observed, preloaded), strict=True)) == dict(
        zip(programs, map(observed, fresh), strict=True)
    )
    return dict(zip(programs, fresh, strict=True))


@pytest.mark.parametrize("modules", ["", "ctypes json sqlite3 tempfile threading typing weakref"])
def test_programs_that_lean_on_exit_leave_the_same(hutch, modules):
    results = assert_alike(hutch, LEANING_ON_EXIT, modules.split())
    assert results["an unclosed file"]["released"]["files"]["out"] == "text"
    assert results["buffered C output"]["released"]["stdout"] == "Python\nfrom C"


def test_the_streams_are_flushed_in_the_order_of_the_option(hutch):
    task = {"command": [PYTHON, "-c", LEANING_ON_EXIT["both streams in one file"]]}
    task |= {"release": ["stdout"]}
    fresh, preloaded = map(observed, hutch.batch([task, task | {"preload": []}]))
    assert fresh == preloaded == (0, "exited", {"stdout": "1\n2"})


def test_the_usual_modules_are_unseen_until_they_are_imported(hutch):
    results = assert_alike(hutch, LEANING_ON_IMPORTS)
    assert results["what a package does not import"]["evidence"]["exit_code"] == 1
    assert results["one in a folder that it adds"]["released"]["stdout"] == "mine\n"


def test_and_are_then_the_templates_own(hutch):
    code = "import sys; sys.addaudithook(lambda event, _: event == 'open' and print(event))\n"
    task = {"command": [PYTHON, "-c", code + "import " + USUAL.replace(" ", ", ")]}
    [result] = hutch.batch([task | {"preload": [], "release": ["stdout"]}])
    assert observed(result) == (0, "exited", {"stdout": ""})


@pytest.mark.skipif(not humaneval.DATA.exists(), reason=humaneval.MISSING)
def test_humaneval_gives_the_same(hutch):
    failing = dict(list(humaneval.programs("    return None").items())[::8])
    assert_alike(hutch, humaneval.programs() | {f"{n}, wrong": s for n, s in failing.items()})


@pytest.fixture
def exposed():
    return [sys.base_prefix]


def test_pytest_as_the_command_uses_a_template(hutch):
    tests = "import os\ndef test(): assert 'resume' not in os.readlink('/proc/self/exe')"
    task = {"command": [str(PROJECT / ".venv/bin/pytest"), "-q"], "files": {"test_it.py": tests}}
    task |= {"release": ["stdout"], "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    fresh, preloaded = map(observed, hutch.batch([task, {**task, "preload": []}]))
    assert (fresh[0], preloaded[0]) == (0, 1)
    assert "assert 'resume' not in" in preloaded[2]["stdout"]
