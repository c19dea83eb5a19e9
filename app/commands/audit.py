"""`fedcwan audit`: which partners counted in a run, and why."""

import json
from pathlib import Path
from typing import Annotated

import typer


def audit(
    run: Annotated[Path, typer.Argument(help="A RUN folder, or its audit.json.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole audit as JSON.")] = False,
) -> None:
    """Show which partners counted in a run, why, and whether they helped."""
    from fedcwan.console import show_audit
    from fedcwan.server.audit import Audit

    path = run if run.is_file() and run.suffix.lower() == ".json" else run / "audit.json"
    record = Audit.load(path)
    if as_json:
        # The stored fields, all in ASCII, so that no name can steer a terminal.
        print(json.dumps(json.loads(path.read_bytes()), indent=1))
    else:
        show_audit(record, detail=True)
