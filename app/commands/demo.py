"""`fedcwan demo`: a study on data that scikit-learn ships."""

from pathlib import Path
from typing import Annotated

import typer

from fedcwan.commands.simulate import Overwrite
from fedcwan.commands.table_options import TARGET


def demo(
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the results.")] = Path(
        "fedcwan-demo"
    ),
    overwrite: Overwrite = False,
) -> None:
    """Run a small study of handwritten digits, and leave its files as examples."""
    import shlex

    from fedcwan.common.reading import ReadOptions
    from fedcwan.console import say
    from fedcwan.server.run_folder import claim
    from fedcwan.simulation import Simulation
    from fedcwan.simulations.demo_sites import STORY, TRUTH, write_demo_sites

    claim(out, overwrite)
    files = write_demo_sites(out, overwrite)
    say(STORY, "")
    options = dict.fromkeys(files, ReadOptions(id="id"))
    target, truth = files.pop(TARGET), files.pop(TRUTH)
    Simulation(target=target, sources=files, options=options, truth=truth).run(out, overwrite)
    sources = [word for name, file in files.items() for word in ("--source", f"{name}={file}")]
    command = ["fedcwan", "simulate", "--target", str(target), *sources, "--id", "id", "--truth", str(truth)]
    say("", "The sites' files are there too. This runs the same study:", f"  {shlex.join(command)} --out run")
