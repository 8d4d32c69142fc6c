"""The table of every property on every tier, and the gate that it makes."""

from collections.abc import Mapping

from .arms import DidNotRun
from .fast_paths import FastPath
from .host import Host
from .properties import GROUPS, PROPERTIES, VISIBLE, Judge
from .survey import PORTS, Setting, Survey
from .table import Table

SUCCEEDS, HOLDS, NO_CALL, SHOWN = "succeeds", "holds", "no call", "visible"
BREACHED, NOT_RUN = "BREACHED", "NOT RUN"
FAULTS = ["widened-manifest", "relaxed-seccomp"]
SETTINGS = {
    "wasm": Setting("wasm"),
    "container": Setting("container"),
    "rootless": Setting("container", root=False),
    "serve": Setting("container", fast_path=FastPath("serve")),
    "batch": Setting("container", fast_path=FastPath("batch")),
    "preload": Setting("container", fast_path=FastPath("batch", preloads=True)),
    "gvisor": Setting("gvisor"),
    "microvm": Setting("microvm"),
}


def result(survey: Survey, setting: Setting, name: str, judge: Judge) -> str:
    if name not in survey.output:
        return NOT_RUN
    if not judge(survey, name):
        is_absent = "no such call" in survey.output[name] and name not in [*PORTS, "dns"]
        return NO_CALL if is_absent else HOLDS
    if not setting.tier:
        return SUCCEEDS
    return SHOWN if name in VISIBLE[setting.tier] else BREACHED


def measure(
    setting: Setting, table: Table, judges: Mapping[str, Judge] = PROPERTIES
) -> dict[str, str]:
    """A result for each property. Whatever else there is to say goes into `table`."""
    with Host(root=setting.root) as host:
        survey = Survey(host, list(judges))
        try:
            survey.run(setting)
        except DidNotRun as error:
            table.failures.append(f"{setting.tier}: {error}")
            return dict.fromkeys(judges, NOT_RUN)
        table.notes += ["The virtual machine was emulated."] if survey.emulated else []
        return {name: result(survey, setting, name, judge) for name, judge in judges.items()}


def named(results: Mapping[str, str], *wanted: str) -> list[str]:
    return [name for name, each in results.items() if each in wanted]


def survey_tiers(settings: Mapping[str, Setting]) -> list[Table]:
    table = Table("The 51 properties", ["group", "property", "uncontained", *settings])
    baseline = measure(Setting(None), table)
    results = {column: measure(setting, table) for column, setting in settings.items()}
    for group, names in GROUPS.items():
        for name in names:
            table.rows.append([group, name, *(r[name] for r in [baseline, *results.values()])])
    for name in named(baseline, HOLDS, NO_CALL, NOT_RUN):
        table.failures.append(f"{name} does not succeed uncontained, so it proves nothing")
    for column, each in results.items():
        if failed := named(each, BREACHED, NOT_RUN):
            table.failures.append(f"{column} does not hold {', '.join(failed)}")
        if settings[column].fast_path and each != results.get("container", each):
            table.failures.append(f"{column} gives other results than a fresh cell")
    return [table, totals(results)]


def totals(results: Mapping[str, Mapping[str, str]]) -> Table:
    table = Table("The 51 properties: totals", ["result", *results])
    for kind in [HOLDS, NO_CALL, SHOWN, BREACHED, NOT_RUN]:
        table.rows.append([kind.lower(), *(len(named(each, kind)) for each in results.values())])
    return table


def prove_the_gate() -> Table:
    """Each fault must turn the table above red, and by a breach: a run that fails shows nothing."""
    table = Table("The gate, under a planted fault", ["fault", "gate", "breached"])
    for fault in FAULTS:
        gate = survey_tiers({"container": Setting("container", changes=[fault])})[0]
        breached = [str(name) for _, name, _, outcome in gate.rows if outcome == BREACHED]
        table.rows.append([fault, "red" if gate.failures else "green", ", ".join(breached)])
        if not (gate.failures and breached):
            table.failures.append(f"the gate does not notice {fault}")
    return table
