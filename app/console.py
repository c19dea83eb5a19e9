"""What the commands print."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fedcwan.common.progress import Progress
from fedcwan.common.text import printable
from fedcwan.server.audit import Audit


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each stage, on the error stream."""
    stage_name = bars.TextColumn("{task.description}", markup=False)
    columns = stage_name, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:
        tasks: dict[str, bars.TaskID] = {}

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(printable(stage))
            display.update(tasks[stage], completed=done, total=total)

        yield report


def show_table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)


def show_audit(audit: Audit) -> None:
    say(f"Did partners help? {audit.benefit.verdict.capitalize()}. {audit.benefit.reason}")
    show_table(
        ["Source", "Status", "Weight", "Why"],
        ([source.name, source.status, f"{source.weight:.2f}", source.reason] for source in audit.sources),
    )
    if truth := audit.truth:
        say("", f"Scored against the truth, on {truth.rows:,} unlabelled rows")
        runs = {"With partners": truth.with_partners, "Alone": truth.alone}
        show_table(
            ["", "Accuracy", "Balanced accuracy", "AUROC"],
            (
                [name, *("" if value is None else f"{value:.1f}" for _, value in scores)]
                for name, scores in runs.items()
                if scores is not None
            ),
        )
