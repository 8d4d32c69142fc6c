"""A workspace of 100,000 files against an empty one: start-up, and the diff of one new file."""

from collections.abc import Iterator

from ..harness import HUTCH, Bench, Command, Row


def measure(bench: Bench) -> Iterator[Row]:
    for folder in range(1000):
        bench.folder(f"large/{folder}", {str(file): "" for file in range(100)})
    diff: Command = ["--release", "diff", "--out", bench.folder("out"), "--", "touch", "new"]
    jobs: dict[str, Command] = {"start": ["--", "/bin/true"], "diff": diff}
    for job, words in jobs.items():
        commands: dict[str, Command] = {
            f"{job}, {size}": [HUTCH, "run", "-w", bench.folder(size), *words]
            for size in ["empty", "large"]
        }
        empty, large = bench.interleave(commands, rounds=100).values()
        yield from [empty.row(), large.row(), large.against(empty, at_most=1.2)]
