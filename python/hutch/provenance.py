"""Labels: where data came from, and where it may go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._json import freeze
from .client import Client, ask


@dataclass(frozen=True)
class DataLabel:
    source: str
    sensitivity: Literal["public", "sensitive"]
    allowed_sinks: Sequence[str]


Label = DataLabel | Mapping[str, Any]


def join(*labels: Label, client: Client | None = None) -> DataLabel:
    """The label of a value that was computed from all of these."""
    return DataLabel(**freeze(ask(client, "label_join", labels=labels)["label"]))


def allows(label: Label, sink: str, *, client: Client | None = None) -> bool:
    return bool(ask(client, "label_allows", label=label, sink=sink)["allowed"])
