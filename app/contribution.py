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
from fedcwan.server.learning.noise import shows_rows


def contribution(
    target: SiteData,
    file: Path,
    options: ReadOptions,
    study: Study,
    epsilon: float | None,
    folder: Path,
    *,
    renew: bool = False,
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

    def summary() -> AnySummary | None:
        from fedcwan.client.deployment.contribution import kept_summary
        from fedcwan.client.deployment.guarantee import describe_total

        kept, is_current, drawn = kept_summary(data, study, epsilon, folder, renew=renew)
        is_used = kept.epsilon <= epsilon and shows_rows(kept)
        rows = "Your labelled rows" if is_current else "The rows that you had labelled in an earlier run"
        outcome = f"join the partners' result at ε = {kept.epsilon:g}"
        say(f"{rows} {outcome if is_used else 'stay out of the result'}. Spent: {describe_total(drawn)}.")
        if not is_current:
            say("--release-again spends the bound once more, on the present ones.")
        return kept if is_used else None

    return summary
