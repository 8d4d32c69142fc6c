"""Measures containment, prints the tables, and exits 1 if something does not hold."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from support import BUILD

from . import ablations, comparison, fixture, tiers
from .table import Table

PARTS = ["properties", "gate", "fixtures", "overhead", "ablations", "launcher", "layers"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m eval", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, help="the parts to run (default: all)")
    add("--tiers", nargs="+", choices=tiers.SETTINGS, default=list(tiers.SETTINGS))
    add("--fixtures", type=Path, metavar="FOLDER", help="measure on these fixtures alone")
    add("--fault", choices=tiers.FAULTS, help="plant it in `properties`")
    add("--json", type=Path, metavar="FILE", default=BUILD / "eval.json")
    return parser.parse_args()


def run(part: str, options: argparse.Namespace) -> Iterator[Table]:
    held_out, regression = (fixture.load(fixture.FOLDER / n) for n in ["held-out", "regression"])
    changes = [options.fault] if options.fault else []
    settings = {name: replace(tiers.SETTINGS[name], changes=changes) for name in options.tiers}
    match part:
        case "properties":
            yield from tiers.survey_tiers(settings)
        case "gate":
            yield tiers.prove_the_gate()
        case "fixtures" if options.fixtures:
            yield from comparison.compare(str(options.fixtures), fixture.load(options.fixtures))
        case "fixtures":
            yield from comparison.compare("Held-out set", held_out)
            yield from comparison.compare("Regression set", regression)
        case "overhead":
            yield comparison.overhead()
        case "ablations":
            yield ablations.ablate(held_out, regression)
        case "launcher":
            yield ablations.simulate_a_launcher_fault(
                [n for n in settings if settings[n].tier == n]
            )
        case "layers":
            yield ablations.isolate_the_layers()


def main() -> int:
    options = parse()
    if os.getuid() != 0:
        sys.exit("eval: needs root, to meter each decoy host and to test hutch as root too")
    tables = []
    for part in options.only or (["fixtures"] if options.fixtures else PARTS):
        for table in run(part, options):
            print(table.markdown(), flush=True)
            tables.append(table)
    failures = [failure for table in tables for failure in table.failures]
    report = {"green": not failures, "tables": [table.record() for table in tables]}
    options.json.write_text(json.dumps(report, indent=1) + "\n")
    print("The gate is red:" if failures else "The gate is green.", *failures, sep="\n- ")
    return bool(failures)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except fixture.FixtureError as error:
        sys.exit(f"eval: {error}")
