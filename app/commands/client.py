"""`fedcwan client`: takes part in a study as a source."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedcwan.commands.simulate import Overwrite
from fedcwan.commands.table_options import TableOptions, with_table_options
from fedcwan.common.errors import InputError

if TYPE_CHECKING:
    from fedcwan.client.deployment.site import Site

Kit = Annotated[Path, typer.Argument(help="This site's kit.")]
Data = Annotated[Path, typer.Option(metavar="FILE", help="This site's labelled table.")]
Epsilon = Annotated[
    str | None,
    typer.Option(
        metavar="E|none", help="The privacy bound; none sends exact statistics.  [default: as before, or 4]"
    ),
]
MinRows = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=2, help="With --epsilon none, withhold smaller groups.  [default: as before, or 5]"
    ),
]
MaxRounds = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help="Training rounds allowed over all runs.  [default: as before, or 20]"
    ),
]
ShareExact = Annotated[
    bool | None,
    typer.Option(
        "--share-exact/--no-share-exact",
        help="With --epsilon none, join the other sites' result.  [default: as before, or no]",
    ),
]
State = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="What must outlast a crash.  [default: NAME.state, by the kit]"),
]


def read_own_site(
    kit: Path,
    data: Path,
    epsilon: str | None,
    min_rows: int | None,
    max_rounds: int | None,
    share_exact: bool | None,
    state: Path | None,
    table: TableOptions,
) -> "Site":
    from fedcwan.client.deployment.policy import Policy
    from fedcwan.client.deployment.site import Site
    from fedcwan.common.deployment.kits import SiteKit, state_folder

    site_kit, options = SiteKit.load(kit), table.read_options()
    folder = state or state_folder(kit)
    policy = Policy.load(folder).amended(epsilon, min_rows, max_rounds, share_exact, options)
    return Site.read(site_kit, data, options, policy, folder)


@with_table_options
def client(
    kit: Kit,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Fit this site's own model from the study's result.")
    ] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="With --out, use the result that came last, and send nothing.")
    ] = False,
    overwrite: Overwrite = False,
    approved: Annotated[
        str | None,
        typer.Option(metavar="DIGEST", help="Refuse any difference from this `fedcwan check` page."),
    ] = None,
    epsilon: Epsilon = None,
    min_rows: MinRows = None,
    max_rounds: MaxRounds = None,
    share_exact: ShareExact = None,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to keep trying an absent server.")
    ] = 600,
    state: State = None,
    *,
    table: TableOptions,
) -> None:
    """Take part in a study. After a crash, repeat the same command."""
    from fedcwan.client.deployment.guarantee import guarantee
    from fedcwan.client.deployment.session import show_receipt, take_part
    from fedcwan.common.matching import describe_match
    from fedcwan.common.messages import PooledResult
    from fedcwan.console import say
    from fedcwan.site_run import SiteRun, describe_result

    site = read_own_site(kit, data, epsilon, min_rows, max_rounds, share_exact, state, table)
    options = site.policy.applied_to(table.read_options())
    run = out and SiteRun.prepare(site.kit.name, data, options, site.study, out, overwrite)
    if offline:
        if not run:
            raise InputError("--offline fits a model from the last result. Name its folder with --out.")
        if (verdict := site.last_result) is None:
            raise InputError(
                f"{site.folder} holds no result of this study yet. Leave out --offline to take part."
            )
        say(*run.data.notes, "", describe_result(site.data, site.study, verdict), *run.write(verdict))
        return
    site.admit(approved)
    say(*site.data.notes, *describe_match(site.data, site.study), *guarantee(site), "")
    verdict = take_part(site, wait, say)
    show_receipt(site, verdict, say, [describe_result(site.data, site.study, verdict)])
    if run:
        say(*run.write(verdict))
    elif isinstance(verdict, PooledResult):
        say("To fit this site's own model from it, add --out RUN --offline to this command.")
