"""`fedcwan site`: changes who may take part in a study."""

from pathlib import Path
from typing import Annotated

import typer

site = typer.Typer(help="Add or revoke a site. The other sites keep their kits.", no_args_is_help=True)

StudyFolder = Annotated[Path, typer.Argument(help="The folder that `fedcwan init` wrote.")]
Name = Annotated[str, typer.Argument(help="The site's name.")]


@site.command()
def add(study: StudyFolder, name: Name) -> None:
    """Make a kit for one more site."""
    from fedcwan.console import say
    from fedcwan.server.deployment.study_folder import add_site

    add_site(study, name)
    say(f"Wrote {study / name}.kit. Send it privately. The site counts from the server's next start.")


@site.command()
def revoke(study: StudyFolder, name: Name) -> None:
    """Withdraw a site's key."""
    from fedcwan.console import say
    from fedcwan.server.deployment.study_folder import SERVER_KIT, revoke_site

    revoke_site(study, name)
    say(f"Revoked {name}. A server that reads {study / SERVER_KIT} refuses its key from now on.")
