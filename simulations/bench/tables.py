"""Result tables, as text, Markdown, CSV and LaTeX."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from fedcwan.common.tables import write_table
from fedcwan.common.text import printable


class Mean(NamedTuple):
    value: float
    # The standard error; None for a single trial.
    error: float | None = None
    # What the paper reports.
    published: float | None = None

    @classmethod
    def of(cls, values: Iterable[float], published: float | None = None) -> Self:
        trials = np.array(list(values), dtype=float)
        error = float(trials.std(ddof=1) / np.sqrt(len(trials))) if len(trials) > 1 else None
        return cls(float(trials.mean()), error, published)


Cell = str | int | float | Mean | None


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    decimals: int = 1

    def text(self) -> str:
        lines = self._lines(str)
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([self.title, *body, *self.notes])

    def markdown(self) -> str:
        header, *body = (f"| {' | '.join(line)} |" for line in self._lines(_markdown))
        rule = "|---" * len(self.header) + "|"
        notes = ["", *map(_markdown, self.notes)] if self.notes else []
        return "\n".join([f"### {_markdown(self.title)}", "", header, rule, *body, *notes, ""])

    def latex(self) -> str:
        header, *body = (" & ".join(line) + r" \\" for line in self._lines(_latex))
        caption = _latex(" ".join([f"{self.title}.", *self.notes]))
        start = [
            r"\begin{table}",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
        ]
        rule = r"\hline"
        return "\n".join([*start, rule, header, rule, *body, rule, r"\end{tabular}", r"\end{table}", ""])

    def write_csv(self, path: Path) -> None:
        """A mean's error and published figure get columns of their own."""
        header: list[str] = []
        columns: list[Sequence[object]] = []
        for at, name in enumerate(self.header):
            means = [row[at] if isinstance(row[at], Mean) else (row[at], None, None) for row in self.rows]
            for part, suffix in enumerate(("", " error", " published")):
                cells = [mean[part] for mean in means]  # type: ignore[index]
                if not part or any(cell is not None for cell in cells):
                    header.append(name + suffix)
                    columns.append([round(cell, 4) if isinstance(cell, float) else cell for cell in cells])
        write_table(path, header, zip(*columns, strict=True))

    def _lines(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [[escape(self._shown(cell)) for cell in row] for row in (self.header, *self.rows)]

    def _shown(self, cell: Cell) -> str:
        if isinstance(cell, Mean):
            error = "" if cell.error is None else f" ± {self._shown(cell.error)}"
            published = "" if cell.published is None else f" ({self._shown(cell.published)})"
            return self._shown(cell.value) + error + published
        if isinstance(cell, float | np.floating):
            return f"{cell:z.{self.decimals}f}"
        return "" if cell is None else printable(str(cell)).replace("\n", " ")


def write_tables(tables: Sequence[Table], out: Path, name: str) -> None:
    """NAME.md and NAME.tex hold all tables. The CSV files are NAME.csv, NAME-2.csv and so on."""
    out.mkdir(parents=True, exist_ok=True)
    (out / f"{name}.md").write_text("\n".join(table.markdown() for table in tables), encoding="utf-8")
    (out / f"{name}.tex").write_text("\n".join(table.latex() for table in tables), encoding="utf-8")
    for number, table in enumerate(tables, start=1):
        table.write_csv(out / (f"{name}.csv" if number == 1 else f"{name}-{number}.csv"))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&]|\b_|_\b", r"\\\g<0>", text)


_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"${char}$" for char in "<>|"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "[": "{[}",
        "*": "{*}",
    }
    | {"±": r"$\pm$", "→": r"$\to$", "†": r"$\dagger$", "‡": r"$\ddagger$", "×": r"$\times$"}
    | {"β": r"$\beta$", "τ": r"$\tau$", "δ": r"$\delta$", "α": r"$\alpha$"}
)


def _latex(text: str) -> str:
    return text.translate(_LATEX)
