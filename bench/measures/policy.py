"""One decision over 100 rules of one tool, of which only the last allows."""

import json
import subprocess
import time
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator

from ..harness import HUTCH, Bench, Row, Times

RULES, ROUNDS = 100, 9
HUTCH_REQUESTS, JSONSCHEMA_REQUESTS = 10_000, 100
REQUEST: dict[str, Any] = {
    "tool": "exec",
    "arguments": {"name": f"tool{RULES - 1}", "path": f"/opt/{RULES - 1}/run", "args": ["-v", "a"]},
}


def make_rule(number: int) -> dict[str, Any]:
    """Half are told from the request by a pattern, and half by a list of names."""
    named = {"name": {"type": "string", "enum": [f"tool{number}", f"alias{number}"]}}
    placed = {"path": {"type": "string", "pattern": f"^/opt/{number}/[a-z]+$"}}
    words = {"args": {"type": "array", "maxItems": 8, "items": {"type": "string", "maxLength": 99}}}
    arguments = {**placed, **named, **words} if number % 2 else {**named, **placed, **words}
    effect = "forbid" if number % 10 == 0 else "allow"
    return {"tool": "exec", "arguments": arguments, "effect": effect}


def time_jsonschema(policy: list[dict[str, Any]]) -> float:
    """With validators built beforehand, and stopping at a rule's first argument that fails."""
    rules = [
        (rule["effect"], [(n, Draft202012Validator(s)) for n, s in rule["arguments"].items()])
        for rule in policy
    ]
    given, start = REQUEST["arguments"], time.perf_counter()
    for _ in range(JSONSCHEMA_REQUESTS):
        effects = [e for e, checks in rules if all(v.is_valid(given[n]) for n, v in checks)]
        assert effects == ["allow"]
    return (time.perf_counter() - start) / JSONSCHEMA_REQUESTS


def time_hutch(bench: Bench) -> float:
    """The whole process: starting, loading the policy, and reading and writing JSON."""
    command = [HUTCH, "policy", "check", bench.scratch / "policy.json"]
    with (bench.scratch / "requests").open() as requests:
        start = time.perf_counter()
        done = subprocess.run([str(w) for w in command], stdin=requests, capture_output=True)
        seconds = time.perf_counter() - start
    assert done.stdout.count(b'"allow"') == HUTCH_REQUESTS, done.stderr
    return seconds / HUTCH_REQUESTS


def measure(bench: Bench) -> Iterator[Row]:
    policy = [make_rule(number) for number in range(RULES)]
    (bench.scratch / "policy.json").write_text(json.dumps(policy))
    (bench.scratch / "requests").write_text((json.dumps(REQUEST) + "\n") * HUTCH_REQUESTS)
    ours, theirs = Times("hutch", []), Times("jsonschema", [])
    for _ in range(ROUNDS):
        ours.seconds.append(time_hutch(bench))
        theirs.seconds.append(time_jsonschema(policy))
    for times in (ours, theirs):
        yield Row(times.name, f"{times.median * 1e6:7.2f} µs  median of {ROUNDS} rounds")
    yield Row(
        "hutch / jsonschema",
        f"{ours.median / theirs.median:7.4f}     target at most 0.02",
        ours.median <= 0.02 * theirs.median,
    )
