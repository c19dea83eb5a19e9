"""`fedcwan client`: takes part in a study as a source."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedcwan.commands.table_options import TableOptions, with_table_options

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
    state: Path | None,
    table: TableOptions,
) -> "Site":
    from fedcwan.client.deployment.policy import Policy
    from fedcwan.client.deployment.site import Site
    from fedcwan.common.deployment.kits import SiteKit, state_folder

    site_kit, options = SiteKit.load(kit), table.read_options()
    folder = state or state_folder(kit)
    policy = Policy.load(folder).amended(epsilon, min_rows, max_rounds, options)
    return Site.read(site_kit, data, options, policy, folder)


@with_table_options
def client(
    kit: Kit,
    data: Data,
    approved: Annotated[
        str | None,
        typer.Option(metavar="DIGEST", help="Refuse any difference from this `fedcwan check` page."),
    ] = None,
    epsilon: Epsilon = None,
    min_rows: MinRows = None,
    max_rounds: MaxRounds = None,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to keep trying an absent server.")
    ] = 600,
    state: State = None,
    *,
    table: TableOptions,
) -> None:
    """Take part in a study. After a crash, repeat the same command."""
    from fedcwan.client.deployment.guarantee import guarantee
    from fedcwan.client.deployment.session import take_part
    from fedcwan.common.matching import describe_match
    from fedcwan.console import say

    site = read_own_site(kit, data, epsilon, min_rows, max_rounds, state, table)
    site.admit(approved)
    say(*site.data.notes, *describe_match(site.data, site.study), *guarantee(site), "")
    take_part(site, wait, say)
