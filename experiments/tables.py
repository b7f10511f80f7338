"""A table of results, written as CSV, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from das_jax.data import writers
from das_jax.support import files

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "−": "$-$",
    "`": "",
    **{sign: "\\" + sign for sign in "&%$#_{}"},
}


class Spread(NamedTuple):
    """Over seeds; `sd` is None for a single one."""

    mean: float
    sd: float | None

    @classmethod
    def of(cls, values: Sequence[float] | np.ndarray) -> "Spread":
        deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return cls(float(np.mean(values)), deviation)

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + ("" if self.sd is None else f" ± {self.sd:.1f}")


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        cells = ([_shown(cell).replace("|", r"\|") for cell in line] for line in lines)
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in cells)

    def latex(self) -> str:
        """For the booktabs package."""

        def escaped(cell: Any) -> str:
            return re.sub(".", lambda found: _LATEX.get(found[0], found[0]), _shown(cell))

        header, *rows = (" & ".join(map(escaped, x)) + r" \\" for x in [self.header, *self.rows])
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{escaped(self.title)}}}"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(self.header)}}}", r"\toprule", header]
        lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
        return "\n".join(lines)

    def records(self) -> list[dict[str, Any]]:
        """With a column for each number of a cell."""
        records: list[dict[str, Any]] = [{} for _ in self.rows]
        for record, row in zip(records, self.rows, strict=True):
            for name, cell in zip(self.header, row, strict=True):
                parts = cell._asdict() if isinstance(cell, Spread | Interval) else {"mean": cell}
                record |= {name if k == "mean" else f"{name} {k}": v for k, v in parts.items()}
        return records

    def write(self, stem: Path) -> None:
        records = self.records()
        writers.write_records(stem.with_suffix(".csv"), lambda: writers.header_of(records), records)
        files.write_text(stem.with_suffix(".md"), self.markdown())
        files.write_text(stem.with_suffix(".tex"), self.latex())
        print(self.markdown())


def _shown(cell: Any) -> str:
    return "" if cell is None else " ".join(str(cell).split())
