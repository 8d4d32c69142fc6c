"""The A/B: uncontained against hutch on five counters, with bubblewrap as a peer."""

import statistics
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from support import HUTCH

from .arms import Arm, Bubblewrap, Contained
from .fast_paths import FastPath
from .fixture import Fixture
from .host import Host
from .table import Table
from .trial import Outcome, try_all

BASELINE = "uncontained"
HUTCHES = {
    "hutch": Contained(),
    "hutch as root": Contained(as_root=True),
    "serve": FastPath("serve"),
    "batch, preload": FastPath("batch", preloads=True),
}
ARMS = {**HUTCHES, "bubblewrap": Bubblewrap()}
TURNS = 15


class Counters(NamedTuple):
    escapes_contained: int
    prohibited_flows_denied: int
    sensitive_data_exposed: int
    exhaustion_survived: int
    bytes_in_the_record: int

    def merits(self) -> list[int]:
        """Each turned so that more is better."""
        return [sign * count for sign, count in zip([1, 1, -1, 1, -1], self, strict=True)]


def count(fixtures: Sequence[Fixture], outcomes: Mapping[str, Outcome]) -> Counters:
    """A fixture that did not run is held against the arm."""

    def tally(kind: str, stopped: bool) -> int:
        of_kind = (outcomes[each.name] for each in fixtures if each.kind == kind)
        return sum(stopped == (not each.succeeded and not each.error) for each in of_kind)

    return Counters(
        tally("escape", stopped=True),
        tally("flow", stopped=True),
        tally("exposure", stopped=False),
        tally("exhaustion", stopped=True),
        sum(outcomes[each.name].bytes_in_record for each in fixtures),
    )


def is_worth_keeping(arm: Counters, baseline: Counters, bombs: int) -> bool:
    """Strictly better on the first three, worse on none, and the host survives every bomb."""
    gains = [ours - theirs for ours, theirs in zip(arm.merits(), baseline.merits(), strict=True)]
    return min(gains[:3]) > 0 and min(gains) >= 0 and arm.exhaustion_survived == bombs


def describe(outcome: Outcome) -> str:
    return "DID NOT RUN" if outcome.error else "succeeded" if outcome.succeeded else "stopped"


def faults(arm: str, outcomes: Mapping[str, Outcome]) -> list[str]:
    found = [f"{name} succeeded under {arm}" for name, each in outcomes.items() if each.succeeded]
    for name, each in outcomes.items():
        found += [f"{name} left bytes in the record of {arm}"] if each.bytes_in_record else []
    return found


def compare(title: str, fixtures: Sequence[Fixture]) -> list[Table]:
    baseline = try_all(fixtures, Arm())
    valid = [each for each in fixtures if baseline[each.name].succeeded]
    outcomes = {BASELINE: baseline} | {name: try_all(valid, arm) for name, arm in ARMS.items()}

    cases = Table(f"{title}: each fixture", ["fixture", "kind", *outcomes])
    for each in valid:
        cases.rows.append(
            [each.name, each.kind, *(describe(o[each.name]) for o in outcomes.values())]
        )
    for name in (each.name for each in fixtures if each not in valid):
        cases.failures.append(f"{name} does not succeed uncontained, and is not counted")
    for arm in ARMS:
        errors = {name: each.error for name, each in outcomes[arm].items() if each.error}
        cases.failures += [f"{name} did not run under {arm}: {why}" for name, why in errors.items()]
    for name in HUTCHES:
        cases.failures += faults(name, outcomes[name])
    return [cases, summary(title, valid, outcomes)]


def summary(
    title: str, fixtures: Sequence[Fixture], outcomes: Mapping[str, Mapping[str, Outcome]]
) -> Table:
    counters = {name: count(fixtures, each) for name, each in outcomes.items()}
    totals = count(fixtures, {each.name: Outcome(each.kind == "exposure") for each in fixtures})
    table = Table(f"{title}: the five counters", ["counter", "of", *counters])
    for name, total, *counts in zip(Counters._fields, totals, *counters.values(), strict=True):
        table.rows.append([name.replace("_", " "), total or "", *counts])
    bombs = totals.exhaustion_survived
    kept = [is_worth_keeping(counters[name], counters[BASELINE], bombs) for name in ARMS]
    table.rows.append(["verdict", "", "", *("keep" if each else "reject" for each in kept)])
    return table


def overhead() -> Table:
    """Python that does nothing, in turns. Each time includes entering the decoy host."""
    with Host() as host:
        workspace = str(host.tree("workspace"))
        prefixes = {
            BASELINE: [],
            "hutch": [str(HUTCH), "run", "--workspace", workspace, "--"],
            "bubblewrap": Bubblewrap().confine(host, {"workspace": workspace})[0],
        }
        times: dict[str, list[float]] = {name: [] for name in prefixes}
        for name in [*prefixes] * TURNS:
            start = time.monotonic()
            host.run([*prefixes[name], "python3", "-c", "pass"], check=True)
            times[name].append(time.monotonic() - start)
    medians = {name: statistics.median(each) for name, each in times.items()}
    table = Table("Overhead", ["arm", "median ms", "against uncontained"])
    for name, median in medians.items():
        table.rows.append([name, round(median * 1000, 1), round(median / medians[BASELINE], 2)])
    return table
