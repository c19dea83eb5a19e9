"""`fedcwan features`: turns a folder of images into a matrix."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fedcwan.common.errors import InputError
from fedcwan.common.text import printable


def features(
    folder: Annotated[Path, typer.Argument(help="One subfolder for each class, and one named unlabelled.")],
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="Where to write the matrix.")],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="A pretrained model on Hugging Face, or its folder.")
    ] = "microsoft/resnet-50",
    unlabelled: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The subfolder of unlabelled images, if named otherwise."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Turn a folder of images into an .npz file, by a pretrained model."""
    from rich.console import Console
    from rich.progress import track

    from fedcwan.common import images
    from fedcwan.common.tables import check_output

    if out.suffix.lower() != ".npz":
        raise InputError(f"--out names {out}. Give a name that ends in .npz.")
    check_output(out, overwrite=overwrite)
    found = images.find_images(folder, unlabelled)
    encoder = images.Encoder(model)
    console = Console(stderr=True)
    shown = track(found, "Images", console=console, transient=True, disable=not console.is_terminal)
    rows = list(encoder.encode(shown, lambda note: print(printable(note), file=sys.stderr)))
    print(printable(images.write_features(out, rows)))
