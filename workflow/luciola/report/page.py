"""report.html: one page that needs nothing beside it."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from luciola.report.rounds import HEADINGS, RoundSummary
from luciola.structures.frame import Frame

_STYLE = """
body { font: 16px system-ui, sans-serif; max-width: 48rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #ddd }
"""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    return f"<table>\n{row('th', headings)}{''.join(row('td', cells) for cells in rows)}</table>"


def render(summary: dict[str, Any], minima: Sequence[Frame], rounds: Sequence[RoundSummary]) -> str:
    title = escape(summary["name"] or summary["formula"])
    isomers = (
        (
            str(rank),
            f"{minimum.energy:.4f}",
            f"{minimum.energy - minima[0].energy:.4f}",
            f"{minimum.max_force:.3f}",
            "yes" if minimum.converged else "no",
        )
        for rank, minimum in enumerate(minima, 1)
    )
    headings = ("rank", "energy (eV)", "above the best (eV)", "force (eV/Å)", "converged")
    ending = f"Stopped by: {summary['stop_reason']}." if summary["stop_reason"] else "Not finished."
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>{title}</title>
<style>{_STYLE}</style>
<h1>{title}</h1>
<p>{summary["formula"]}: {summary["target_calls"]} target calls, {summary["failed_calls"]} of them
failed, in {summary["rounds"]} rounds. {ending}</p>
<h2>Minima</h2>
{_table(headings, isomers)}
<h2>Rounds</h2>
{_table(HEADINGS, (summary.cells() for summary in rounds))}
</html>
"""
