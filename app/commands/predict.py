"""`fedcwan predict`: labels new rows with a saved model."""

import sys
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from fedcwan.commands.table_options import TableOptions, with_table_options
from fedcwan.common.text import printable


@with_table_options
def predict(
    run: Annotated[Path, typer.Argument(help="A RUN folder, or its model.safetensors.")],
    file: Annotated[Path, typer.Argument(help="New rows, with the columns that the target had.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the predictions, as CSV.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")] = False,
    *,
    table: TableOptions,
) -> None:
    """Label new rows with a saved model."""
    from fedcwan.common.reading import read_like
    from fedcwan.common.site_data import SiteData
    from fedcwan.common.tables import Predicted, check_output, write_predictions
    from fedcwan.server.model import Model

    model_path = run if run.suffix == ".safetensors" else run / "model.safetensors"
    check_output(out, overwrite=overwrite, inputs=(file, model_path))
    model = Model.load(model_path)

    def predicted(chunk: SiteData) -> Predicted:
        for note in chunk.notes:
            print(printable(note), file=sys.stderr)
        return Predicted(model.predict_proba(chunk.values), chunk.ids)

    chunks = read_like(file, model.layout, table.read_options())
    first = next(chunks)
    rows = write_predictions(
        out, model.classes, map(predicted, chain([first], chunks)), first.layout.id_column
    )
    print(printable(f"Wrote {rows:,} prediction(s) to {out}."))
