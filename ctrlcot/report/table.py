"""A table, and its Markdown, CSV and LaTeX forms. In each of them, text stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tabulate import tabulate

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "-": "-{}", "[": "{[}", "*": "{*}", "±": r"$\pm$", "γ": r"$\gamma$",
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}  # fmt: skip


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_<>|$&\[\]]", r"\\\g<0>", text)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def shown(value: Any) -> str:
    return "" if value is None else f"{value:.2f}" if isinstance(value, float) else " ".join(str(value).split())


@dataclass
class Table:
    title: str
    rows: list[dict[str, Any]]
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        """Those with a value in any row."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) is not None for row in self.rows)]

    def numeric(self, column: str) -> bool:
        return any(isinstance(row.get(column), int | float) for row in self.rows)

    def _grid(self, style: str, escape: Callable[[str], str]) -> str:
        columns = self.columns
        cells = [[escape(shown(row.get(name))) for name in columns] for row in self.rows]
        sides = ["right" if self.numeric(name) else "left" for name in columns]
        return tabulate(cells, list(map(escape, columns)), style, colalign=sides, disable_numparse=True)

    def markdown(self) -> str:
        parts = [f"## {_markdown(self.title)}", *([self._grid("pipe", _markdown)] if self.rows else [])]
        notes = "\n".join(f"- {_markdown(shown(note))}" for note in self.notes)
        return "\n\n".join(filter(None, [*parts, notes])) + "\n"

    def latex(self) -> str:
        """Needs the packages booktabs and adjustbox."""
        grid = self._grid("latex_raw", _latex) if self.rows else ""
        for rule in ("toprule", "midrule", "bottomrule"):
            grid = grid.replace("\\hline", f"\\{rule}", 1)
        caption = " ".join(_latex(shown(text)) for text in [f"{self.title}.", *self.notes])
        box = f"\\adjustbox{{max width=\\linewidth, max totalheight=0.8\\textheight}}{{%\n{grid}}}"
        return f"\\begin{{table*}}\n\\centering\n{box}\n\\caption{{{caption}}}\n\\end{{table*}}\n"


def as_csv(tables: Sequence[Table]) -> str:
    """All rows under one header, with a column that names their table if there are several."""
    rows = [({"Table": table.title} if len(tables) > 1 else {}) | row for table in tables for row in table.rows]
    columns = Table("", rows).columns
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    for values in lines:
        # A spreadsheet would run text that starts like this as a formula.
        writer.writerow(
            "'" + shown(v) if isinstance(v, str) and shown(v).startswith(tuple("=+-@")) else shown(v) for v in values
        )
    return text.getvalue()


def renderings(tables: Sequence[Table]) -> dict[str, str]:
    """The text of each file type."""
    return {
        "md": "\n".join(table.markdown() for table in tables),
        "csv": as_csv(tables),
        "tex": "\n".join(table.latex() for table in tables),
    }
