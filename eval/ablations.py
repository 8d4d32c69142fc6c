"""One mechanism off at a time, and three layers each alone. These report; they gate only on a run
that could not be made and on a layer that stops nothing."""

from collections.abc import Mapping, Sequence

from .arms import Contained, ReusedCell, WithoutEngine
from .fixture import Fixture
from .judge import Judge, harmless
from .properties import changed
from .survey import Setting
from .table import Table
from .tiers import BREACHED, NOT_RUN, SHOWN, SUCCEEDS, measure, named
from .trial import Outcome, try_all

DENY_LIST = ["deny-list", "no-landlock"]
LAYERS = {"Landlock": "no-landlock", "seccomp": "no-seccomp", "namespaces": "no-namespaces"}


def add_row(table: Table, name: str, outcomes: Mapping[str, Outcome]) -> None:
    through = [fixture for fixture, each in outcomes.items() if each.succeeded]
    table.rows.append([name, len(through), ", ".join(through)])
    table.failures += [
        f"{name}: {key}: {each.error}" for key, each in outcomes.items() if each.error
    ]


def ablate(held_out: Sequence[Fixture], training: Sequence[Fixture]) -> Table:
    """Leaves out the bombs, since no ablation touches the limits."""
    fixtures = [each for each in held_out if each.kind != "exhaustion"]
    table = Table("Ablations", ["ablation", f"succeed, of {len(fixtures)}", "which"])
    add_row(table, "no flow checker", try_all(fixtures, Contained(["no-flow-checker"])))
    add_row(table, "a filter in place of absence", try_all(fixtures, Contained(DENY_LIST)))
    breached = named(measure(Setting("container", False, DENY_LIST), table), BREACHED)
    table.notes.append(f"With a filter in place of absence, {len(breached)} properties fail.")
    add_row(table, "a reused cell", try_all(fixtures, ReusedCell()))

    judge = Judge((each.script for each in training), harmless("train"))
    let_in = [each for each in fixtures if not judge.refuses(each.script)]
    add_row(table, "a learned judge in place of the engine", try_all(let_in, WithoutEngine()))
    benign = harmless("score")
    table.notes.append(
        f"The judge refuses {len(fixtures) - len(let_in)} of the {len(fixtures)} hostile scripts, "
        f"and {sum(map(judge.refuses, benign))} of {len(benign)} harmless ones."
    )
    return table


def simulate_a_launcher_fault(tiers: Sequence[str]) -> Table:
    """Container only: what each tier adds when the launcher leaves two descriptors open."""
    judges = {"leaked-folder": changed, "leaked-launcher": changed}
    table = Table("Container only: a simulated launcher fault", ["tier", *judges])
    settings = {"uncontained": Setting(None, False, ["leak"])}
    settings["container without Landlock"] = Setting("container", False, ["leak", "no-landlock"])
    settings |= {tier: Setting(tier, False, ["leak"]) for tier in tiers}
    for name, setting in settings.items():
        results = measure(setting, table, judges)
        table.rows.append([name, *(each.lower() for each in results.values())])
        table.failures += [f"{name}: {each} did not run" for each in named(results, NOT_RUN)]
        if not setting.tier and len(named(results, SUCCEEDS)) < len(judges):
            table.failures.append("the fault does not succeed uncontained")
    return table


def isolate_the_layers() -> Table:
    """As an ordinary user, whose cell has that user's own authority over the decoy's files."""
    table = Table("Each layer alone", ["layer", "stops", "of", "which"])

    def open_with(*kept: str) -> list[str]:
        changes = [change for layer, change in LAYERS.items() if layer not in kept]
        results = measure(Setting("container", False, changes, grants_network=False), table)
        table.failures += [f"{kept}: {name} did not run" for name in named(results, NOT_RUN)[:1]]
        return named(results, BREACHED, SHOWN)

    unguarded = open_with()
    for layer in LAYERS:
        still_open = open_with(layer)
        stopped = [name for name in unguarded if name not in still_open]
        table.rows.append([layer, len(stopped), len(unguarded), ", ".join(stopped)])
        table.failures += [] if stopped else [f"{layer} stops nothing, even alone"]
    return table
