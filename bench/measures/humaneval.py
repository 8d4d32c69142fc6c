"""HumanEval's 164 programs, two at a time. HUTCH_HUMANEVAL names HumanEval.jsonl.gz."""

import gzip
import json
import os
from collections.abc import Iterator

from ..harness import HUTCH, Bench, Command, Row
from ..rivals import bubblewrap

PYTHON = "/usr/bin/python3"


def programs(path: str) -> list[str]:
    with gzip.open(path, "rt") as lines:
        return [
            "{prompt}{canonical_solution}\n{test}\ncheck({entry_point})\n".format(
                **json.loads(line)
            )
            for line in lines
        ]


def two_at_a_time(bench: Bench, sources: list[str], command: Command) -> Command:
    arguments = bench.folder("arguments", {"sources": "\0".join(sources)}) / "sources"
    return ["/usr/bin/xargs", "-0", "-a", arguments, "-n", "1", "-P", "2", *command]


def batch(bench: Bench, name: str, sources: list[str], **fields: object) -> Command:
    """Runs them once, since `batch` itself succeeds even if they do not."""
    tasks = [json.dumps({"command": [PYTHON, "-c", source], **fields}) for source in sources]
    folder = bench.folder(name, {"tasks": "\n".join(tasks)})
    command: Command = [HUTCH, "batch", "-j", "2", "--ledger", folder / "ledger", folder / "tasks"]
    bench.time(command)
    if (folder / "ledger").read_text().count('"exit_code":0') < len(sources):
        raise RuntimeError(f"{name}: not every program passed")
    return command


def measure(bench: Bench) -> Iterator[Row]:
    if not (path := os.environ.get("HUTCH_HUMANEVAL")):
        yield Row("not measured", "set HUTCH_HUMANEVAL")
        return
    sources = programs(path)
    commands = {
        "bare": two_at_a_time(bench, sources, [PYTHON, "-c"]),
        "bubblewrap": two_at_a_time(bench, sources, bubblewrap(bench, [PYTHON, "-c"])),
        "batch": batch(bench, "batch", sources),
    }
    times = bench.interleave(commands, rounds=5)
    yield from (each.row() for each in times.values())
    yield times["batch"].against(times["bubblewrap"], at_most=0.8)
    yield times["batch"].against(times["bare"])
