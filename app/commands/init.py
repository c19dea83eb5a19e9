"""`fedcwan init`: makes a study's kits."""

from pathlib import Path
from typing import Annotated

import typer

from fedcwan.commands.table_options import TARGET, TableOptions, with_table_options
from fedcwan.common.defaults import DEFAULTS

# `server` takes these over. Without --label, it would read the labels as one more column.
_MEANINGS = "label", "id", "drop", "keep", "kind", "rename_column", "rename_class", "rename_category"


@with_table_options
def init(
    study: Annotated[Path, typer.Argument(help="A new folder for the kits.")],
    host: Annotated[
        list[str], typer.Option(metavar="HOST:PORT", help="Where the sites reach the server. Repeats.")
    ],
    site: Annotated[list[str], typer.Option(metavar="NAME", help="A partner site. Repeats.")],
    target: Annotated[
        Path, typer.Option(metavar="FILE", help="Your own table, for its classes and columns.")
    ],
    share: Annotated[
        str, typer.Option(metavar="COL,...|all|none", help="The columns that partners may report on.")
    ],
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="A class. Repeats.  [default: those in your labels]"),
    ] = None,
    rounds: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="Training rounds.")
    ] = DEFAULTS.rounds,
    days: Annotated[int, typer.Option(metavar="N", min=1, max=3650, help="How long the kits last.")] = 730,
    result: Annotated[
        bool, typer.Option(help="Return the other sites' pooled statistics to each site, for its own model.")
    ] = True,
    *,
    table: TableOptions,
) -> None:
    """Make a study: a kit for the server, one for each site, and a note for IT."""
    from fedcwan.common.deployment.kits import Address
    from fedcwan.common.matching import plan_study
    from fedcwan.common.reading import read_site
    from fedcwan.console import say
    from fedcwan.server.deployment.study_folder import IT_NOTE, SERVER_KIT, create_study, describe_kits

    addresses = list(dict.fromkeys(map(Address.parse, host)))
    data = read_site(target, table.read_options(), name=TARGET, role="target")
    plan = plan_study(data, share, classes or ()).model_copy(
        update={"rounds": rounds, "returns_result": result}
    )
    meanings = {option: values for option, values in table.given.items() if values and option in _MEANINGS}
    kit = create_study(study, plan, addresses, site, days, meanings)
    say(*data.notes, "", *describe_kits(kit.study), "")
    say(f"Keep {study / SERVER_KIT}. Send each site its own kit, by a private channel:")
    say(*(f"  {study / name}.kit" for name in kit.sites))
    say(f"Each site's `fedcwan check` must show the fingerprint {kit.fingerprint}.")
    say(f"Give {study / IT_NOTE} to every IT department. It holds no secret.")
