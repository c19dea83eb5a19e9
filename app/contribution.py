"""What the target adds to the result that its partners get back."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fedcwan.client.source import exact_summary
from fedcwan.common.errors import InputError
from fedcwan.common.messages import AnySummary
from fedcwan.common.reading import ReadOptions, read_site
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.console import say


def contribution(
    target: SiteData, file: Path, options: ReadOptions, study: Study, epsilon: float | None, folder: Path
) -> Callable[[], AnySummary | None]:
    """Returns what gives the target's summary. The file is read now, and the budget spent only then."""
    if not study.returns_result or not target.classes:
        return lambda: None
    if epsilon is None:
        say("The partners' result will hold exact statistics of your labelled rows.")
        return lambda: exact_summary(target, study)
    try:
        data = read_site(file, replace(options, private_in=study), name=target.name, role="source")
    except InputError as error:
        say(f"The partners' result will lack your rows, which cannot be read cell by cell: {error}")
        return lambda: None

    def summary() -> AnySummary:
        from fedcwan.client.deployment.contribution import kept_summary
        from fedcwan.client.deployment.guarantee import describe_total

        kept, drawn = kept_summary(data, study, epsilon, folder)
        say(f"Your rows join the partners' result at ε = {epsilon:g}. Total: {describe_total(drawn)}.")
        return kept

    return summary
