"""A pytest run of five seconds, whose tests compute, use files and start processes."""

import sys
import tempfile
from collections.abc import Iterator

from ..harness import Bench, Row
from ..jobs import overhead

SUITE = """
import json, os, sqlite3, subprocess, sys
import pytest

pytestmark = pytest.mark.parametrize("n", range(10 * int(os.environ["SIZE"])))

def test_computes(n):
    assert sorted(str(i * n) for i in range(30000))[0] == "0"

def test_uses_files(n, tmp_path):
    for i in range(10):
        (tmp_path / f"{i}.json").write_text(json.dumps([i] * 100))
    assert sum(len(json.loads(file.read_text())) for file in tmp_path.iterdir()) == 1000

def test_queries(n):
    database = sqlite3.connect(":memory:")
    database.execute("create table numbers (n)")
    database.executemany("insert into numbers values (?)", [(n,)] * 3000)
    assert database.execute("select sum(n) from numbers").fetchone() == (3000 * n,)

def test_starts_a_process(n):
    assert int(subprocess.check_output([sys.executable, "-Sc", f"print({n})"])) == n
"""
CONFTEST = """
import os
def pytest_addoption(parser):
    parser.addoption("--size")
def pytest_configure(config):
    os.environ["SIZE"] = config.getoption("size")
"""


def measure(bench: Bench) -> Iterator[Row]:
    workspace = bench.folder("workspace", {"test_work.py": SUITE, "conftest.py": CONFTEST})
    pytest = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    # A cell's /tmp is in memory, so the bare run's temporary files must be too.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        pytest.append(f"--basetemp={memory}")
        yield from overhead(bench, workspace, lambda size: [*pytest, f"--size={size}"])
