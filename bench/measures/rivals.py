"""Beside the programs that HUTCH_KERN, HUTCH_GO_JUDGE and HUTCH_SANDLOCK name."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..batches import batch, two_at_a_time
from ..go_judge import Client, go_judge, obstacle, time_shared
from ..harness import HUTCH, Bench, Command, Row, Times, Turn, in_turns
from ..rivals import in_memory, kern, kern_has_limits, sandlock, without_leaving_a_slice
from ..serving import serving
from .humaneval import PYTHON, programs
from .ready import TO_BUILD_THE_NEXT

TRUE, FALSE = ["/bin/true"], ["/bin/false"]
VARIABLES = {"kern": "HUTCH_KERN", "go-judge": "HUTCH_GO_JUDGE", "sandlock": "HUTCH_SANDLOCK"}


@dataclass
class Wrapper:
    """A rival that is started anew for each command."""

    bench: Bench  # with the environment that it needs
    words: Callable[[Path | None], Command]  # before a command, given a workspace or none


@dataclass
class Rivals:
    wrappers: dict[str, Wrapper] = field(default_factory=dict)
    clients: list[Client] = field(default_factory=list)  # of go-judge


def compared(times: Mapping[str, Times], *ours: str) -> Iterator[Row]:
    yield from (each.row() for each in times.values())
    for name in ours:
        yield from (times[name].against(times[other]) for other in times if other not in ours)


def must_fail(name: str, turn: Turn) -> None:
    """Success shows that a program passed only if a failure would have been reported."""
    try:
        turn()
    except RuntimeError:
        return
    raise RuntimeError(f"{name} reported that /bin/false succeeded")


def starts(bench: Bench, wrappers: Mapping[str, Wrapper]) -> Iterator[Row]:
    workspace = bench.folder("workspace", {"file": ""})
    turns = {"hutch": partial(bench.time, [HUTCH, "run", "-w", workspace, "--", *TRUE])}
    for name, wrapper in wrappers.items():
        words = wrapper.words(workspace)
        must_fail(name, partial(wrapper.bench.time, [*words, *FALSE]))
        turns[name] = partial(wrapper.bench.time, [*words, *TRUE])
    yield from compared(in_turns(turns, rounds=150), "hutch")


def mean_of_fifty(turn: Turn) -> float:
    return sum(turn() for _ in range(50)) / 50


def requests(bench: Bench, client: Client) -> Iterator[Row]:
    """After a pause, which hides what a server does between requests, and then with none."""
    must_fail("go-judge", partial(client.time, FALSE))
    with serving(bench) as server:
        turns: dict[str, Turn] = {
            "serve": partial(server.time, "run", task={"command": TRUE}),
            "go-judge": partial(client.time, TRUE),
        }
        yield from compared(in_turns(turns, 100, TO_BUILD_THE_NEXT), "serve")
        busy = {f"{name}, busy": partial(mean_of_fifty, turn) for name, turn in turns.items()}
        yield from compared(in_turns(busy, 7, TO_BUILD_THE_NEXT), "serve, busy")


def humaneval(bench: Bench, rivals: Rivals, sources: list[str]) -> Iterator[Row]:
    turns: dict[str, Turn] = {
        "bare": partial(bench.time, two_at_a_time(bench, sources, [PYTHON, "-c"])),
        "batch": partial(bench.time, batch(bench, "batch", PYTHON, sources)),
        "preloaded": partial(bench.time, batch(bench, "preloaded", PYTHON, sources, preload=[])),
    }
    for name, wrapper in rivals.wrappers.items():
        command = two_at_a_time(bench, sources, [*wrapper.words(None), PYTHON, "-c"])
        turns[name] = partial(wrapper.bench.time, command)
    if rivals.clients:
        commands = [[PYTHON, "-c", source] for source in sources]
        turns["go-judge"] = partial(time_shared, rivals.clients, commands)
    yield from compared(in_turns(turns, rounds=3), "batch", "preloaded")


def gather(bench: Bench, paths: Mapping[str, str], stack: ExitStack) -> Rivals:
    rivals, own = Rivals(), Bench(bench.folder("rivals"))
    # kern and sandlock keep their upper layers in these, so that they are in memory as hutch's is.
    own.env["TMPDIR"] = stack.enter_context(in_memory())
    own.env["XDG_RUNTIME_DIR"] = os.environ.get("XDG_RUNTIME_DIR") or own.env["TMPDIR"]
    if path := paths.get("kern"):
        stack.enter_context(without_leaving_a_slice())
        name = "kern" if kern_has_limits(own, path) else "kern, no limits"
        rivals.wrappers[name] = Wrapper(own, partial(kern, own, path))
    if path := paths.get("sandlock"):
        for name, limits in {"sandlock": True, "sandlock, no limits": False}.items():
            rivals.wrappers[name] = Wrapper(own, partial(sandlock, own, path, limits=limits))
    if path := paths.get("go-judge"):
        rivals.clients = stack.enter_context(go_judge(bench, path))
    return rivals


def measure(bench: Bench) -> Iterator[Row]:
    paths = {}
    for name, variable in VARIABLES.items():
        if not (path := os.environ.get(variable)):
            yield Row("not measured", f"set {variable}")
        elif name == "go-judge" and (reason := obstacle()):
            yield Row("not measured", reason)
        else:
            paths[name] = str(Path(path).absolute())
    if not paths:
        return
    with ExitStack() as stack:
        rivals = gather(bench, paths, stack)
        if rivals.wrappers:
            yield from starts(bench, rivals.wrappers)
        if rivals.clients:
            yield from requests(bench, rivals.clients[0])
        if path := os.environ.get("HUTCH_HUMANEVAL"):
            yield from humaneval(bench, rivals, programs(path))
        else:
            yield Row("not measured", "set HUTCH_HUMANEVAL")
