"""The `fedcwan` command. Each command imports its work when it runs, which keeps `--help` quick."""

import atexit
import gc
import io
import sys

import typer

from fedcwan.commands.audit import audit
from fedcwan.commands.bench import bench
from fedcwan.commands.check import check
from fedcwan.commands.client import client
from fedcwan.commands.demo import demo
from fedcwan.commands.features import features
from fedcwan.commands.init import init
from fedcwan.commands.predict import predict
from fedcwan.commands.server import server
from fedcwan.commands.simulate import simulate
from fedcwan.commands.site import site
from fedcwan.commands.table_options import PER_SITE_HELP
from fedcwan.common.errors import InputError, StudyError
from fedcwan.common.text import printable

app = typer.Typer(
    help="Learn from partners whose tables have other columns, while every row stays at its site.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode="markdown",
    # Typer's own tracebacks print local variables, which can hold rows.
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command(epilog=PER_SITE_HELP)(simulate)
app.command()(predict)
app.command()(audit)
app.command()(init)
app.add_typer(site, name="site")
app.command()(check)
app.command()(server)
app.command()(client)
app.command()(features)
app.command()(bench)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows cannot encode every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fedcwan")
    except (InputError, StudyError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        # Collecting torch's objects at exit takes most of a second, in which a kill would look like a crash.
        atexit.register(gc.freeze)
