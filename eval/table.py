"""What each part of the rig hands back, and its two forms: Markdown and JSON."""

from dataclasses import dataclass, field


@dataclass
class Table:
    """Any `failures` turn the gate red."""

    title: str
    columns: list[str]
    rows: list[list[str | int | float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        cells = [self.columns, *([str(cell) for cell in row] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
        remarks = [*self.notes, *(f"FAILED: {failure}" for failure in self.failures)]
        return "\n\n".join([f"### {self.title}", "\n".join(lines), *remarks]) + "\n"

    def record(self) -> dict[str, object]:
        rows = [dict(zip(self.columns, row, strict=True)) for row in self.rows]
        return {"title": self.title, "rows": rows, "notes": self.notes, "failures": self.failures}
