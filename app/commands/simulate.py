"""`fedcwan simulate`: a whole study on one machine."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedcwan.commands.table_options import TARGET, TableOptions, with_table_options
from fedcwan.common.errors import InputError
from fedcwan.common.limits import parse_epsilon


class Method(StrEnum):
    FEDERATED = "federated"
    CWAN = "cwan"
    WAMDA = "wamda"
    WAMDA_DOMAINNET = "wamda-domainnet"


Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier RUN in the folder.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, max=2**63 - 1, help="Seeds every random choice.")]
ClassShares = Annotated[
    list[str] | None,
    typer.Option(
        "--class-share",
        metavar="NAME=P",
        help="A class's known share of the rows, such as died=0.07. Repeats.",
    ),
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where the networks train.")]


@with_table_options
def simulate(
    target: Annotated[
        Path, typer.Option(metavar="FILE", help="The table to label; blank labels are unknown.")
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the results.")],
    source: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="A partner's labelled table. Repeats.")
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The target with all labels, for scoring only.")
    ] = None,
    method: Method = Method.FEDERATED,
    same_columns: Annotated[
        bool, typer.Option("--same-columns", help="The matrices' columns mean the same at every site.")
    ] = False,
    classes: Annotated[
        list[str] | None, typer.Option("--class", metavar="NAME", help="Predict only these classes. Repeats.")
    ] = None,
    class_shares: ClassShares = None,
    epsilon: Annotated[
        str | None,
        typer.Option(
            metavar="E", help="Preview sources with this privacy bound.  [default: exact statistics]"
        ),
    ] = None,
    network: Annotated[
        bool, typer.Option("--network", help="Use real server and client processes on loopback.")
    ] = False,
    site_runs: Annotated[
        bool, typer.Option("--site-runs", help="Also write each source's own RUN, to RUN/sites/NAME.")
    ] = False,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    *,
    table: TableOptions,
) -> None:
    """Run a study on this machine, with each site's rows kept apart."""
    from fedcwan.simulation import Simulation

    if network and method != Method.FEDERATED:
        raise InputError(f"--method {method} pools the rows, so it has no network. Leave out --network.")
    if site_runs and method != Method.FEDERATED:
        raise InputError(f"--method {method} returns no result to the sources. Leave out --site-runs.")
    files = _source_files(source or [])
    Simulation(
        target=target,
        sources=files,
        options={name: table.read_options(name, files) for name in (TARGET, *files)},
        truth=truth,
        method=method.value,
        same_columns=same_columns,
        classes=tuple(classes or ()),
        class_shares=share_pairs(class_shares),
        epsilon=parse_epsilon(epsilon),
        network=network,
        site_runs=site_runs,
        seed=seed,
        device=device,
    ).run(out, overwrite)


def share_pairs(values: list[str] | None) -> tuple[tuple[str, str], ...]:
    # A class's name can hold an equals sign, as "<=50K" does.
    parts = [value.rpartition("=") for value in values or ()]
    if wrong := ["".join(part) for part in parts if not part[0].strip()]:
        raise InputError(f"--class-share takes NAME=P, such as died=0.07, not {wrong[0]!r}.")
    return tuple((name.strip(), share) for name, _, share in parts)


def _source_files(values: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for value in values:
        name, equals, file = value.partition("=")
        name, file = (name.strip(), file) if equals else (Path(value).stem, value)
        if not name or not file:
            raise InputError(f"--source takes NAME=FILE, not {value!r}.")
        if name in (TARGET, *files):
            raise InputError(f"The name {name!r} is taken. Give each --source a name of its own.")
        files[name] = Path(file)
    return files
