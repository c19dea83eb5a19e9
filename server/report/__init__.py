"""report.html: the audit as one page for people who are not specialists."""

from functools import cache
from typing import TYPE_CHECKING

from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.text import one_line
from fedcwan.server.audit import Audit

if TYPE_CHECKING:
    from jinja2 import Template


def render_report(audit: Audit) -> str:
    """One file with no script, no outside request, no ids and nothing about single rows."""
    return _page().render(audit=audit)


@cache
def _page() -> "Template":
    # Imported here because the terminal shares this package's wording, and should start quickly.
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    from fedcwan.server.report import charts, tables, wording

    environment = Environment(
        loader=PackageLoader(__name__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping leaves control characters, and a direction override would reverse the text after it.
        finalize=lambda value: value if isinstance(value, Markup) else one_line(str(value)),
    )
    environment.globals.update(charts=charts, tables=tables, wording=wording, delta=DEFAULTS.privacy.delta)
    return environment.get_template("page.html")
