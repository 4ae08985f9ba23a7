"""What a command shows. Users' text reaches Rich as printable `Text`, so it is neither markup nor an escape code."""

import heapq
import json
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from service.cli.failure import tell
from service.cli.options import Json
from service.report import summary
from service.report.text import number, printable, shortened

_MOST_COEFFICIENTS = 15
_LONGEST_NAME = 80


class Bar:
    """It pulses until there is progress to show."""

    def __init__(self, progress: Progress, description: str) -> None:
        self._progress, self._task = progress, progress.add_task(description, total=None)

    def describe(self, description: str) -> None:
        self._progress.update(self._task, description=description)

    def advance_to(self, fraction: float) -> None:
        if fraction:
            self._progress.update(self._task, total=1, completed=fraction)


@contextmanager
def working(description: str) -> Iterator[Bar]:
    """On standard error, and only where that is a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_interactive) as progress:
        yield Bar(progress, description)


def show_json(result: Json) -> None:
    # Escaping all but ASCII leaves nothing that a terminal would act on.
    print(json.dumps(result), flush=True)
    show_warnings(result["warnings"])


def show_result(result: Json) -> None:
    console = Console()
    console.print(_text(summary.title(result)), style="bold", end="\n\n")
    if coefficients := _coefficients(result):
        console.print(coefficients, "")
    facts = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    for label, text in summary.facts(result):
        facts.add_row(label, _text(text))
    console.print(facts)
    show_warnings(result["warnings"])


def show_warnings(warnings: list[Json]) -> None:
    tell(*(f"warning ({warning['code']}): {warning['message']}" for warning in warnings))


def _coefficients(result: Json) -> Table | None:
    """None for a signal, a kernel, a network or a graph, and where all are zero."""
    rows, names = result.get("coefficient_matrix") or [result.get("coefficients", [])], result.get("feature_names")
    used = [(output, feature) for output, row in enumerate(rows) for feature, value in enumerate(row) if value]
    if not (names and used):
        return None
    outputs = (result.get("task_names") or result["classes"]) if len(rows) > 1 else None
    frequency = result.get("selection_frequency")
    table = Table(Column("Feature", overflow="fold"), box=None, pad_edge=False)
    if outputs:
        table.add_column("Task" if "task_names" in result else "Class", overflow="fold")
    table.add_column("Coefficient", justify="right", no_wrap=True)
    if frequency:
        table.add_column("Kept in folds", justify="right")
    for output, feature in heapq.nlargest(_MOST_COEFFICIENTS, used, key=lambda at: abs(rows[at[0]][at[1]])):
        labels = [names[feature], *([outputs[output]] if outputs else [])]
        figures = [number(rows[output][feature]), *([f"{frequency[feature]:.0%}"] if frequency else [])]
        table.add_row(*(_text(shortened(label, _LONGEST_NAME)) for label in labels), *figures)
    if len(used) > _MOST_COEFFICIENTS:
        table.add_row(f"and {len(used) - _MOST_COEFFICIENTS:,} smaller", style="dim")
    return table


def _text(text: str) -> Text:
    return Text(printable(text))
