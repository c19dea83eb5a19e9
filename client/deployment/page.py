"""The page that a data officer reads and signs before anything leaves."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from fedcwan.client.deployment.disclosure import code_names, fields_of, spell_out
from fedcwan.client.deployment.guarantee import guarantee
from fedcwan.client.deployment.site import Site
from fedcwan.client.source import ExactSource, Source
from fedcwan.common.matching import class_indices, describe_match
from fedcwan.common.matching.columns import match_columns
from fedcwan.common.messages import ClassMeans, Failure, Header, Reply, SummaryRequest
from fedcwan.common.reading.names import listed


def pages(site: Site, file: Path) -> Callable[..., Iterator[str]]:
    """Returns what writes the page, briefly or in full. A summary does not depend on the site's secret."""
    source = site.source(0)
    return partial(_page, site, source, source.answer(0, SummaryRequest()), file)


def _page(site: Site, source: Source, summary: Reply, file: Path, *, brief: bool) -> Iterator[str]:
    study, policy = site.study, site.policy
    yield f"What {site.kit.name} would send to study {study.id}"
    yield f"at {', '.join(map(str, site.kit.addresses))}. This check sends no statistic."
    yield f"The kit's fingerprint, which the study's owner can confirm: {site.kit.fingerprint}"
    yield from _section(f"How {file} was read", site.data.notes)
    yield from _section("How it matches the study", describe_match(site.data, study))
    yield from _section("This site's policy", _policy(site))
    yield from _section("Privacy", guarantee(site))
    yield from _section("What would leave, once", spell_out(summary, study, brief=brief))
    if not isinstance(summary, Failure):
        yield from _section(
            f"What would leave in each training round ({study.rounds} in a run)", _meanings(ClassMeans)
        )
    yield from _section("With every message", _meanings(Header))
    yield from _section("What comes back", _returned(site))
    yield from _section("What is withheld", _withheld(site, source, summary))
    yield from _section("Limits", _LIMITS if site.release else _EXACT_LIMITS)
    approval = [
        f"Digest of the data, the study and the policy: {site.digest}",
        f"`fedcwan client --approved {site.digest}` refuses any difference, in the noise too.",
        "Give the client the same options as this check.",
    ]
    if site.history().needs_approval:
        approval.append("This differs from what the site sent before, so the client needs --approved.")
        if not site.release:
            approval.append(
                "Whoever holds two exact summaries can subtract them: approve only if at least "
                f"{policy.min_rows} rows differ in each class that changed."
            )
    yield from _section("Approval", approval if brief else [*approval, "", _SIGNATURE])


_LIMITS = (
    "The bound protects people, not groups: the study does learn how this site's classes differ.",
    "It does not hide that the site takes part, or which of the shared columns its file has.",
    "It covers what leaves. This page also holds exact counts, so keep it at the site.",
)
_EXACT_LIMITS = (
    "Embeddings, recall and similarity summarise every column in use, shared or not.",
    "A mean reveals a trait that a whole class shares, and a covariance how often two traits go together.",
    "The bridge's means tell roughly how many of a class have any three traits together.",
)
_SIGNATURE = "Approved by: ______________________   Date: ____________   Signature: ______________________"


def _section(title: str, lines: Iterable[str]) -> Iterator[str]:
    yield ""
    yield title
    for line in lines:
        yield "  " + line.replace("\n", "\\n")


def _meanings(kind: type[ClassMeans] | type[Header]) -> list[str]:
    return [f"{name} ({meaning})" for name, meaning in fields_of(kind).items()]


def _returned(site: Site) -> Iterator[str]:
    if not site.study.returns_result:
        yield "This study returns no result: only this site's weight, and the reason for it."
        return
    yield "This study returns a result: the other sites' statistics, pooled, with no site's name or weight."
    yield "`fedcwan client --out RUN` fits this site's own model from it, here. That sends nothing."
    if site.policy.epsilon is not None:
        yield "This site's noisy statistics go into the result that the other sites get, at no further cost."
    elif site.policy.share_exact:
        yield "This site's exact statistics go into the result that the other sites get (--share-exact)."
    else:
        yield "This site's exact statistics stay out of the other sites' result. --share-exact lets them in."


def _policy(site: Site) -> Iterator[str]:
    policy, used = site.policy, site.history().totals.rounds
    yield f"Privacy bound (--epsilon): {'none' if policy.epsilon is None else f'{policy.epsilon:g}'}."
    unused = "" if policy.epsilon is None else "; under a bound, noise protects small groups instead"
    yield f"Smallest group reported on (--min-rows): {policy.min_rows} rows{unused}."
    yield f"Training rounds over all runs (--max-rounds): {policy.max_rounds}, of which {used} are used."
    if used + site.study.rounds > policy.max_rounds:
        yield f"A new run needs {site.study.rounds} rounds, so the client would refuse it."
    yield f"Vetoed columns, dropped on reading (--drop): {', '.join(policy.vetoed) or 'none'}."


def _withheld(site: Site, source: Source, summary: Reply) -> Iterator[str]:
    data, study = site.data, site.study
    yield "Every row, id and per-row embedding, the site's layers, and the text of any error."
    labels = class_indices(data, study)
    if unused := np.count_nonzero(labels < 0):
        yield f"Rows that are not used at all, for they have none of the study's classes: {unused:,}."
    if small := np.setdiff1d(labels[labels >= 0], source.classes).tolist():
        few = ", ".join(study.classes[index] for index in small)
        yield f"Classes with under {site.policy.min_rows} rows, dropped before anything is computed: {few}."
    if isinstance(summary, Failure):
        yield "No class is left, so the site would send only the error code above."
        return
    shared = {match.own for match in match_columns(data, study.shared_columns)}
    if own := [column.name for place, column in enumerate(data.layout.columns) if place not in shared]:
        yield f"The names and per-column statistics of the columns that are not shared: {listed(own, 40)}."
    if data.unread_columns:
        yield f"Not read at all, since they are not shared: {listed(data.unread_columns, 40)}."
    if isinstance(source, ExactSource):
        yield from _small_groups(source)


def _small_groups(source: ExactSource) -> Iterator[str]:
    study, statistics = source.study, source.statistics
    names, is_reported = np.array(code_names(study), object), np.isin(statistics.variables, statistics.codes)
    if not is_reported.all():
        unreported = names[statistics.variables[~is_reported]]
        yield f"Too rare or constant, for all classes: {listed(unreported, 40)}."
    for index, withheld in zip(source.classes, statistics.withheld, strict=True):
        if len(cells := names[statistics.variables[withheld & is_reported]]):
            yield f"No true count, for the class {study.classes[index]}: {listed(cells, 40)}."
    if statistics.isolated:
        yield f"Rows left out of the means and covariance, which would show them: {statistics.isolated:,}."
    if len(statistics.codes) and not statistics.covariance.size:
        yield "The covariance, for there are too many codes, or too few rows to hide each one."
