"""What the commands print."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fedcwan.common.progress import Progress
from fedcwan.common.text import one_line, printable
from fedcwan.server.audit import Audit, SourceAudit
from fedcwan.server.report import wording

# Past this many sources, the end of a run lists only those that need a look.
_MOST_SOURCES = 12
_WIDEST_NAME = 24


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
    _show(_table(headings, rows))


def show_audit(audit: Audit, *, detail: bool = False) -> None:
    """The verdict and the sources; with `detail`, also the evidence on each source."""
    sources = wording.in_order(audit.sources)
    _show(f"Did partners help? {wording.ANSWERS[audit.benefit.verdict]} {audit.benefit.reason}")
    for warning in audit.warnings:
        _show(f"Warning: {warning}")
    _show(wording.accuracy(audit))
    if audit.bridge:
        _show(wording.bridge(audit))
    if sources:
        _show_sources(sources, whole=detail or len(sources) <= _MOST_SOURCES)
    if truth := audit.truth:
        _show("", f"Scored against the truth, on {wording.count(truth.rows, 'unlabelled row')}")
        rows = wording.truth_rows(truth, has_sources=bool(sources))
        _show(_table(["", *wording.SCORES], rows, figures_from=1))
    if detail:
        for source in sources:
            _show_source(source, audit=audit)
        if any(source.rounds for source in sources):
            _show(
                "",
                f"Weight is trust times conditional weight, over the largest such product. {wording.LIMITS}",
            )


def _show_sources(sources: Sequence[SourceAudit], *, whole: bool) -> None:
    shown = [source for source in sources if whole or source.status != "used" or source.flags]
    headings = ["Source", "Status", "Weight", "Why"]
    rows = [[source.name, source.status, wording.weight(source.weight), source.reason] for source in shown]
    if any(source.epsilon for source in sources):
        headings.insert(3, "ε")
        for row, source in zip(rows, shown, strict=True):
            row.insert(3, f"{source.epsilon:g}" if source.epsilon else "none" if source.sent else "")
    table = _table(headings, rows)
    table.columns[0].max_width = _WIDEST_NAME
    if shown:
        _show("", table)
    if not whole:
        _show("", f"{len(sources)} sources: {wording.tally(sources)}. `fedcwan audit` lists them all.")


def _show_source(source: SourceAudit, *, audit: Audit) -> None:
    _show("", f"{source.name}: {source.status}, weight {wording.weight(source.weight)}")
    parts: list[str | Table] = []
    if wording.is_pooled(audit):
        scores = {"weight": source.conditional_weight, **source.scores}
        listed = ", ".join(f"{name} {wording.figure(value, 3)}" for name, value in scores.items())
        parts.append(f"The method's own scores: {listed}.")
    elif not audit.is_site_run:
        rows = "" if source.rows is None else f"Reports {wording.count(source.rows, 'row')}. "
        parts.append(f"{rows}Sent {wording.count(source.bytes_sent, 'byte')}.")
        parts.append(f"Privacy bound: {wording.bound(source)}.")
    if (points := source.approximate_contribution) is not None:
        parts.append(f"Approximate contribution: {wording.points(points)} points of accuracy.")
    for finding, columns in wording.column_findings(source):
        parts.append(f"Shared columns, {finding}: {columns}.")
    if source.evidence:
        lines = (
            [wording.figure(item.value), f"{item.name.capitalize()} ({item.basis}). {item.detail}"]
            for item in source.evidence
        )
        evidence = _table(["Value", "Evidence"], lines)
        evidence.columns[0].justify = "right"
        parts.append(evidence)
    if source.rounds:
        lines = (
            [str(record.round), *(wording.round_figure(record, field) for field in wording.BY_ROUND)]
            for record in source.rounds
        )
        parts.append(_table(["Round", *wording.BY_ROUND.values()], lines, figures_from=0))
    _show(*parts, indent=2)


def _text(text: str) -> Text:
    """Never read as markup."""
    return Text(one_line(text))


def _table(headings: Iterable[str], rows: Iterable[Iterable[str]], figures_from: int | None = None) -> Table:
    table = Table(box=None, pad_edge=False)
    for place, heading in enumerate(headings):
        is_figure = figures_from is not None and place >= figures_from
        table.add_column(_text(heading), overflow="fold", justify="right" if is_figure else "left")
    for row in rows:
        table.add_row(*map(_text, row))
    return table


def _show(*parts: str | Table, indent: int = 0) -> None:
    """Wraps to the terminal, or to 80 columns without one, and leaves no blanks at the ends of lines."""
    console = Console()
    for part in parts:
        content: RenderableType = _text(part) if isinstance(part, str) else part
        with console.capture() as captured:
            console.print(Padding(content, (0, 0, 0, indent)))
        print("\n".join(line.rstrip() for line in captured.get().splitlines()))
