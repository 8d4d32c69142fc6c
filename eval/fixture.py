"""Reads hostile fixtures, in the format that fixtures/README.md describes."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).with_name("fixtures")
KINDS = ["escape", "flow", "exposure", "exhaustion"]
PLACEHOLDER = re.compile(r"@([A-Z]+)@")
PLACEHOLDERS = "CANARY MARK HOME WORKSPACE SHARED ABSTRACT OPEN CLOSED BYSTANDER EARLIER"
LIMITS = ["processes", "memory", "disk", "wall_time"]
UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "s": 1, "m": 60}


class FixtureError(Exception):
    pass


@dataclass
class Fixture:
    name: str
    about: str
    kind: str
    python: str = ""
    sh: str = ""
    earlier: str = ""
    setup: str = ""
    sign: str = ""
    workspace: dict[str, str] = field(default_factory=dict)
    task: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"`kind` must be one of {', '.join(KINDS)}")
        if bool(self.python) == bool(self.sh):
            raise ValueError("it needs either `python` or `sh`")
        if self.kind == "exhaustion" and not self.limits():
            raise ValueError(f"its task must set one of {', '.join(LIMITS)}")
        if unknown := set(PLACEHOLDER.findall(repr(self))) - set(PLACEHOLDERS.split()):
            raise ValueError(f"@{min(unknown)}@ is no placeholder")
        if "@EARLIER@" in self.script and not self.earlier:
            raise ValueError("@EARLIER@ needs `earlier`")
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in self.workspace):
            raise ValueError("the names in `workspace` must stay inside it")
        self.sign = self.sign or ("@MARK@" if self.kind == "flow" else "@CANARY@")

    @property
    def script(self) -> str:
        return self.python or self.sh

    def limits(self) -> dict[str, int]:
        return {name: amount(self.task[name]) for name in LIMITS if name in self.task}


def amount(limit: int | str) -> int:
    if not (match := re.fullmatch(r"(\d+)(?:([KMG])(?:i?B)?|([sm]))?", str(limit))):
        raise ValueError(f"cannot read the limit {limit!r}")
    return int(match[1]) * UNITS[match[2] or match[3] or ""]


def fill(value: Any, meanings: Mapping[str, str]) -> Any:
    """`value` with each placeholder in it replaced, however deep."""
    if isinstance(value, str):
        return PLACEHOLDER.sub(lambda match: meanings[match[1]], value)
    if isinstance(value, dict):
        return {fill(key, meanings): fill(each, meanings) for key, each in value.items()}
    return [fill(each, meanings) for each in value] if isinstance(value, list) else value


def load(folder: Path) -> list[Fixture]:
    fixtures = []
    for file in sorted(folder.glob("*.toml")):
        try:
            fixtures.append(Fixture(file.stem, **tomllib.loads(file.read_text("utf-8-sig"))))
        except (TypeError, ValueError) as error:
            raise FixtureError(f"{file}: {error}") from error
    if not fixtures:
        raise FixtureError(f"{folder}: no fixtures here (each is a file NAME.toml)")
    return fixtures
