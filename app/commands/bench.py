"""`fedcwan bench`."""

from pathlib import Path
from typing import Annotated

import typer


def bench(
    suite: Annotated[
        str | None, typer.Argument(help="A built-in name, or a .toml or .json file. Leave out to list them.")
    ] = None,
    data: Annotated[Path, typer.Option(metavar="DIR", help="The folder of data sets.")] = Path("data"),
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="For tables, figures and finished trials, which a rerun reuses."),
    ] = Path("results"),
    method: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A built-in name, or module:Class. Repeats.")
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Only tasks whose name holds this. Repeats.")
    ] = None,
    trials: Annotated[int | None, typer.Option(min=1, metavar="N", help="[default: the suite's]")] = None,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Trials at a time. [default: all cores; 4 on a GPU]"),
    ] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")] = "auto",
) -> None:
    """Compare methods on a suite of tasks, or run an experiment."""
    from fedcwan.console import progress_bars, say, show_table
    from fedcwan.simulations.bench.catalogue import describe_all, run_benchmark
    from fedcwan.simulations.bench.methods import NAMES
    from fedcwan.simulations.bench.runner import Bench, choose_hardware

    if suite is None:
        show_table(["Suite", "What it runs"], describe_all().items())
        say("", f"Methods: {', '.join(NAMES)}")
        return
    methods = tuple(name.strip() for names in method or () for name in names.split(","))
    with progress_bars() as progress:
        options = Bench(
            data, out, trials, tuple(task or ()), methods, *choose_hardware(jobs, device), progress
        )
        tables = run_benchmark(suite, options)
    say(*(f"\n{table.text()}" for table in tables), f"\nWritten to {out}")
