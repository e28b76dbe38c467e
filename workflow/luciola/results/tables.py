"""Rows of results, as CSV for programs and as text for the page."""

import csv
import io
import math
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    shown: dict[str, tuple[str, str]]  # the page's columns: each key's heading and format

    @property
    def columns(self) -> dict[str, str]:
        """Headings by key, without those of columns that are empty."""
        return {
            key: heading
            for key, (heading, _) in self.shown.items()
            if any(not _is_blank(row.get(key)) for row in self.rows)
        }

    def text(self, row: Row, key: str) -> str:
        if _is_blank(value := row.get(key)):
            return "–"
        if isinstance(value, bool):
            return "yes" if value else "no"
        return value if isinstance(value, str) else format(value, self.shown[key][1])

    def csv(self) -> str:
        keys, stream = [*dict.fromkeys(key for row in self.rows for key in row)], io.StringIO()
        values: list[list[Any]] = [[row.get(key) for key in keys] for row in self.rows]
        lines = [keys or [*self.shown], *values]
        csv.writer(stream).writerows([*map(_cell, line)] for line in lines)
        return stream.getvalue()


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run these as formulas
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if _is_blank(value) else round(value, 6) if isinstance(value, float) else value
