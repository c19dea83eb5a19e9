"""`fedcwan server`: runs a study at the target."""

from pathlib import Path
from typing import Annotated

import typer

from fedcwan.commands.client import State
from fedcwan.commands.simulate import ClassShares, Overwrite, Seed, share_pairs
from fedcwan.commands.table_options import TableOptions, with_table_options
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.limits import parse_epsilon

ROUND_DEADLINE = 600


@with_table_options
def server(
    kit: Annotated[Path, typer.Argument(help="The study's server.kit.")],
    data: Annotated[Path, typer.Option(metavar="FILE", help="The table to label; blank labels are unknown.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the results.")],
    bind: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS[:PORT]", help="Where to listen. Repeats.  [default: the kit's hosts]"),
    ] = None,
    deadline: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="How long to wait for all sites to join.")
    ] = 600,
    quorum: Annotated[
        int, typer.Option(metavar="N", min=0, help="The fewest sites to start with after the deadline.")
    ] = 1,
    round_deadline: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            min=1,
            help=f"How long to wait for a reply.  [default: the deadline, up to {ROUND_DEADLINE}]",
        ),
    ] = None,
    class_shares: ClassShares = None,
    epsilon: Annotated[
        str,
        typer.Option(metavar="E|none", help="The privacy bound on your own rows in the partners' result."),
    ] = f"{DEFAULTS.privacy.epsilon:g}",
    release_again: Annotated[
        bool, typer.Option("--release-again", help="Spend that bound once more, on labels that have changed.")
    ] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    start_over: Annotated[
        bool, typer.Option("--start-over", help="Forget an unfinished run, in place of resuming it.")
    ] = False,
    state: State = None,
    *,
    table: TableOptions,
) -> None:
    """Run a study for sites that dial in. After a crash, repeat the same command."""
    from fedcwan.server.deployment.attendance import Patience
    from fedcwan.serving import Serving

    if round_deadline is None:
        round_deadline = min(deadline, ROUND_DEADLINE)
    Serving(
        kit=kit,
        data=data,
        table=table,
        bind=bind or (),
        patience=Patience(deadline, round_deadline, quorum),
        class_shares=share_pairs(class_shares),
        epsilon=parse_epsilon(epsilon),
        release_again=release_again,
        seed=seed,
        state=state,
    ).run(out, overwrite, start_over)
