"""`fedcwan check`: shows what would leave a site, and tries the connection."""

from pathlib import Path
from typing import Annotated

import typer

from fedcwan.commands.client import Data, Epsilon, Kit, MaxRounds, MinRows, ShareExact, State, read_own_site
from fedcwan.commands.table_options import TableOptions, with_table_options


@with_table_options
def check(
    kit: Kit,
    data: Data,
    offline: Annotated[bool, typer.Option("--offline", help="Do not try the connection.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the page as text, to be signed.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")] = False,
    epsilon: Epsilon = None,
    min_rows: MinRows = None,
    max_rounds: MaxRounds = None,
    share_exact: ShareExact = None,
    state: State = None,
    *,
    table: TableOptions,
) -> None:
    """Show what would leave this site, then try the connection. Sends no statistic."""
    from fedcwan.client.deployment.connection import Connection
    from fedcwan.client.deployment.page import pages
    from fedcwan.common.tables import check_output, replacing
    from fedcwan.common.text import printable
    from fedcwan.console import say

    if out is not None:
        check_output(out, overwrite=overwrite, inputs=(kit, data))
    site = read_own_site(kit, data, epsilon, min_rows, max_rounds, share_exact, state, table)
    page = pages(site, data)
    site.note_check()
    say(*page(brief=True), "")
    if out is not None:
        with replacing(out, private=True) as file:
            file.writelines(f"{printable(line)}\n".encode() for line in page(brief=False))
        say(f"Saved the page to {out}.")
    if not offline:
        with Connection(site.kit) as connection:
            connection.probe()
            say(f"Connection: good. {connection.address} is the study's server, and it accepts this kit.")
