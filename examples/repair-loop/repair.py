"""Tries a model's patches one after another in one episode, and prints the diff that passes."""

import sys
from pathlib import Path

import hutch

HERE = Path(__file__).parent
TEST = ["python3", "-B", "-m", "unittest"]

with hutch.Episode(
    workspace=HERE / "../fix-median/repo",
    tools=["python"],
    release=["stderr", "diff"],
    wall_time="1m",
    max_commands=10,
) as episode:
    for patch in sorted(HERE.glob("attempt-*.patch")):
        result = episode.exec(TEST, patch=patch.read_text(), release=["stderr", "diff"], timeout=10)
        # A real harness would show result.stderr to the model, and ask for the next patch.
        print(f"{patch.name}: {result.stderr.splitlines()[-1]!a}", file=sys.stderr)
        if result.exit_code == 0:
            print(result.diff, end="")
            break
    else:
        sys.exit("no patch passed")
