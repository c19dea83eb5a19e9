"""Puts each source to the tests in turn. A source is believed until there is evidence against it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import AnySummary, ReasonCode
from fedcwan.common.reading.names import listed
from fedcwan.server.audit import ColumnFinding
from fedcwan.server.learning.bridge import Measurement
from fedcwan.server.learning.consensus import Pool, typical_scale
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.views import Moments, SharedCodes
from fedcwan.server.trust.copies import find_copies
from fedcwan.server.trust.correlations import are_numbered, reversed_factors, unrelated_factor
from fedcwan.server.trust.findings import Findings
from fedcwan.server.trust.geometry import judge_geometry, target_similarity
from fedcwan.server.trust.odds import Swap, signal_bound, signal_odds
from fedcwan.server.trust.sides import take_sides
from fedcwan.server.trust.skill import is_plausible, skill_of

VETTING = DEFAULTS.vetting
# The log Bayes factors that outweigh the prior against a fault, and that settle an even question.
FAULT, DECISIVE = -np.log(VETTING.fault_probability), np.log(VETTING.decisive_odds)


@dataclass
class Vetted:
    sources: dict[str, Findings]
    # Two groups of sources that contradict each other, and were both left out.
    tie: tuple[list[str], list[str]] | None = None
    # The sources whose classes differ clearly on the linear codes.
    clear: list[str] = field(default_factory=list)
    # Of each source without a grave fault: its usable classes, and its usable measures of the study.
    offers: dict[str, tuple[Moments, Ints]] = field(default_factory=dict)

    def overrule(self, *, for_noise: bool) -> None:
        sentence = "The target differs so much that its own labels do better alone. That is no fault."
        for source in (source for source in self.sources.values() if source.is_believed):
            if for_noise and source.is_private:
                source.exclude(ReasonCode.PRIVACY_NOISE)
            else:
                source.exclude(ReasonCode.LESS_RELEVANT, None if for_noise else sentence)


def vet(
    summaries: Mapping[str, AnySummary],
    target: Target,
    alone: Floats | None,
    bridge: Measurement | None = None,
) -> Vetted:
    """`alone` holds the soft labels that the target reaches by itself, if it can."""
    vetted = Vetted({name: Findings(summary) for name, summary in summaries.items()})
    for source in vetted.sources.values():
        _check_summary(source, target.shared)
    if (shared := target.shared) is not None:
        _SharedColumns(vetted, target, shared, bridge).vet()
    for source in vetted.sources.values():
        if source.is_believed and source.view is None:
            _check_skill(source)
    _check_unchecked(list(vetted.sources.values()))
    if alone is not None:
        _check_geometry(vetted.sources, target_similarity(target.rows, alone), np.unique(target.labels))
    return vetted


def _check_summary(source: Findings, shared: SharedCodes | None) -> None:
    detail = "How well its labels can be predicted on held-out rows; 0 is chance and 1 is perfect."
    if source.is_private:
        detail = "The part of the differences between its classes that is neither chance nor privacy noise."
    source.note("skill", skill_of(source.summary)[0], detail, checked=False)
    if not is_plausible(source.summary):
        source.exclude(ReasonCode.IMPLAUSIBLE)
    elif len(source.summary.classes) < 2:
        source.exclude(ReasonCode.THIN_EVIDENCE, "It reports on one class only, which teaches nothing.")
    elif shared is not None:
        source.offer = source.moments = shared.reported(source.summary)


def _has_skill(source: Findings) -> bool:
    return skill_of(source.summary)[1] > VETTING.significant_score


def _needed_odds(source: Findings) -> float:
    """Returns the log odds of a signal that keep a source's columns in. Noise must not count against it."""
    return float(-DECISIVE if _has_skill(source) or source.is_private else DECISIVE)


def _check_skill(source: Findings) -> None:
    """For a source with no usable shared column, which can only tell of the classes' shares and geometry."""
    if _has_skill(source):
        return
    if source.is_private and source.lacks_signal:
        sentence = (
            "No signal: on the shared columns its classes differ no more than chance and its privacy noise "
            "explain. That need not be a fault: weak columns look the same as mixed-up labels."
        )
        source.exclude(ReasonCode.NO_SIGNAL, sentence)
    elif source.is_private:
        source.exclude(ReasonCode.PRIVACY_NOISE)
    else:
        is_small = source.summary.row_counts.min() < VETTING.few_rows
        source.exclude(ReasonCode.THIN_EVIDENCE if is_small else ReasonCode.NO_SIGNAL)


def _check_unchecked(sources: list[Findings]) -> None:
    """If all that can be checked are swapped, the rest likely are too, and would turn the class shares."""
    if any(ReasonCode.CONTRADICTED in own.flags for own in sources) and not any(own.view for own in sources):
        sentence = (
            "The target's labels contradict every partner that can be checked, and this one cannot be. "
            "That is no fault."
        )
        for source in (source for source in sources if source.is_believed):
            source.exclude(ReasonCode.LESS_RELEVANT, sentence)


def _check_geometry(sources: Mapping[str, Findings], own: Floats, labels: Ints) -> None:
    summaries = {name: source.summary for name, source in sources.items() if source.is_believed}
    for name, finding in judge_geometry(summaries, own, labels[labels >= 0]).items():
        if finding.agreement is not None:
            detail = "Whether the same classes are alike there and at the target; scrambled ones give 0."
            sources[name].note("class geometry", finding.agreement, detail)
        if finding.is_scrambled and sources[name].view is None:
            sources[name].exclude(ReasonCode.CLASSES_SCRAMBLED)


class _SharedColumns:
    def __init__(
        self, vetted: Vetted, target: Target, shared: SharedCodes, bridge: Measurement | None
    ) -> None:
        self._bridge, self._labels = bridge, target.labels
        self._vetted, self._shared, self._study = vetted, shared, target.study
        self._sources, self._width = vetted.sources, target.codes.shape[1]
        self._by_class = target.by_class
        # Labels of every class alike, but for some, suggest that the target lacks those.
        self._classes = np.flatnonzero(target.label_counts | (not target.by_class))
        names = [column.name for column in target.study.shared_columns]
        self._unrelated_limit = DECISIVE if are_numbered(names) else FAULT
        self._labelled = (
            shared.view(own) if (own := Moments.of_labelled(shared.values, target.labels)) else None
        )

    def vet(self) -> None:
        offers = {name: source.moments for name, source in self._sources.items() if source.moments}
        for name, original in find_copies(self._shared, offers).items():
            sentence = f"Its rows seem to be those of {original!r}, and count only once."
            self._sources[name].exclude(ReasonCode.DUPLICATE, sentence)
        for source in self._sources.values():
            self._use(source, source.moments)
        self._check_signal()
        verified = {
            name: self._check_names(self._sources[name], means) for name, means in self._others_means()
        }
        self._check_classes()
        for name, offer in offers.items():
            self._sources[name].columns = self._column_findings(
                self._sources[name], offer, verified.get(name, np.arange(0))
            )
            # Classes that do not differ on the linear codes may yet differ on the bridge.
            source = self._sources[name]
            if usable := offer if source.lacks_signal else source.moments:
                self._vetted.offers[name] = usable, self._shared.indices[usable.places]

    def _use(self, source: Findings, moments: Moments | None) -> None:
        source.moments = moments if moments and len(moments.places) else None
        source.view = self._shared.view(source.moments) if source.moments else None

    def _check_signal(self) -> None:
        """First, or a source of pure noise would drag the scale to 0, and make a sound one look odd."""
        views = {name: source.view for name, source in self._sources.items() if source.view}
        bounds = {
            name: signal_bound(self._shared, own.moments)
            for name, own in self._sources.items()
            if own.moments
        }
        n_classes = len(self._study.classes)
        odds = {
            name: min(signal_odds(view, Pool(self._width, n_classes, 1.0).posterior()), bounds[name])
            for name, view in views.items()
        }
        # Agreement with the other sites can show a signal that is too weak to show by itself.
        if doubtful := [name for name in views if odds[name] < FAULT]:
            clear = [name for name in views if name not in doubtful]
            pool = Pool(
                self._width, n_classes, typical_scale([views[name] for name in clear]) if clear else 1
            )
            clear = clear or doubtful
            for view in filter(None, [*(views[name] for name in clear), self._labelled]):
                pool.add(view)
            for name in doubtful:
                pool.add(views[name], -(name in clear))
                odds[name] = min(signal_odds(views[name], pool.posterior()), bounds[name])
                pool.add(views[name], name in clear)
        self._vetted.clear = [name for name in views if odds[name] > FAULT]
        detail = "The log odds that its classes differ on the bridge, beyond what the linear codes explain."
        for name, own in (self._bridge.signals if self._bridge else {}).items():
            if name in views:
                self._sources[name].note("signal on the bridge", own, detail)
                odds[name] = max(odds[name], own)
        # Where the shared columns leave it open, real labels are believed.
        weak = [name for name in views if odds[name] < _needed_odds(self._sources[name])]
        if len(weak) == len(views):
            # With no better source it takes evidence against one, and strong evidence if the run would stop.
            weak = [name for name in weak if odds[name] < self._least_odds(self._sources[name])]
        detail = "The log odds that its classes differ on the shared columns, against pure noise."
        for name in views:
            self._sources[name].note("signal", odds[name], detail)
        for source in (self._sources[name] for name in weak):
            self._use(source, None)
            source.lacks_signal = True
            if _has_skill(source):
                sentence = "Its classes differ too little on the shared columns to teach. That is no fault."
                source.flag(ReasonCode.WEAK_SIGNAL, sentence)

    def _least_odds(self, source: Findings) -> float:
        if self._labelled and not source.is_private:
            return -np.inf if _has_skill(source) else 0.0
        # Skill at the usual 5% level suggests real labels, and a weak study is better than none.
        return -np.inf if skill_of(source.summary)[1] > ndtri(0.975) else -FAULT

    def _others_means(self) -> Iterator[tuple[str, Floats]]:
        """Yields each source's name with the other sources' average class means, classes by codes."""
        sites = {name: source.moments for name, source in self._sources.items() if source.moments}
        n_classes = len(self._study.classes)
        total = sum(self._shared.spread(moments, n_classes) for moments in sites.values())
        for name, moments in sites.items():
            sums, counts = total - self._shared.spread(moments, n_classes)
            yield name, sums / np.maximum(counts, 1)

    def _check_names(self, source: Findings, others: Floats) -> Ints:
        """Drops the columns that mean something else, and returns those that are shown to mean the same."""
        shared, moments = self._shared, source.moments
        assert moments is not None
        columns = np.unique(shared.columns[moments.places])
        # Classes cause correlations, so those of sites with other classes say nothing of the columns.
        if len(np.setxor1d(moments.classes, self._classes)) * 4 > len(self._classes):
            return columns[:0]
        factors, wrong = np.full(len(columns), -np.inf), []
        while shared.is_table and shared.axes is None and moments.within is not None and len(moments.places):
            columns, factors = reversed_factors(shared, moments, others)
            if factors.max(initial=0) < FAULT:
                break
            wrong.append(columns[factors.argmax()])
            moments = moments.on_codes(shared.columns[moments.places] != wrong[-1])
        unrelated = unrelated_factor(shared, moments)
        detail = "The log odds that its shared columns are correlated as the target's are, against chance."
        source.note("correlations", -unrelated, detail)
        source.unrelated_factor = unrelated
        if unrelated > self._unrelated_limit:
            self._use(source, None)
            sentence = (
                "Its shared columns do not behave like the target's of the same names, and were dropped."
            )
            source.flag(ReasonCode.COLUMNS_DISAGREE, sentence)
        elif wrong:
            self._use(source, moments)
            names = listed([self._study.shared_columns[column].name for column in sorted(wrong)])
            sentence = (
                f"These of its columns seem to run opposite to the target's, and were dropped: {names}."
            )
            source.flag(ReasonCode.COLUMNS_DISAGREE, sentence)
        return columns[factors < -DECISIVE] if unrelated < -DECISIVE else columns[:0]

    def _check_classes(self) -> None:
        if not (views := {name: source.view for name, source in self._sources.items() if source.view}):
            return
        labelled, bridge = self._labelled, self._bridge
        if bridge and bridge.signals and not self._vetted.clear and views.keys() <= bridge.test.views.keys():
            # Linear codes say nothing of these classes, so the bridge must tell which is which.
            views, units = {name: bridge.test.views[name].view for name in views}, bridge.test.units
            labelled = (
                units.view(ours).view if (ours := Moments.of_labelled(units.values, self._labels)) else None
            )
        sides = take_sides(views, labelled, len(self._study.classes), by_class=self._by_class)
        detail = (
            "The log odds that its classes are swapped, judged by the other sites and the target's labels."
        )
        for name, odds in sides.odds.items():
            self._sources[name].note("swapped classes", odds, detail)
        for name, swap in sides.swapped.items():
            self._blame(self._sources[name], swap)
        for name, swap in sides.contradicted.items():
            cause = f"the classes {self._names(swap)} look swapped"
            cause = cause if len(swap.moved) == 2 else "its classes look mixed up"
            sentence = f"The target's own labels contradict it: {cause}."
            self._drop_classes(self._sources[name], swap, ReasonCode.CONTRADICTED, sentence)
        if sides.tie:
            self._vetted.tie = first, second = list(sides.tie[0]), list(sides.tie[1])
            for own, others in ((first, second), (second, first)):
                for name in own:
                    sentence = (
                        f"It contradicts {listed(others)}, and too few labels show which side is right."
                    )
                    self._sources[name].exclude(ReasonCode.DISPUTED, sentence)

    def _blame(self, source: Findings, swap: Swap) -> None:
        if len(swap.moved) > 2 and 2 * len(swap.moved) > len(source.summary.classes):
            source.exclude(ReasonCode.CLASSES_SCRAMBLED)
        else:
            sentence = f"Its classes {self._names(swap)} look swapped, judging by the shared columns."
            self._drop_classes(source, swap, ReasonCode.CLASSES_SWAPPED, sentence)

    def _drop_classes(self, source: Findings, swap: Swap, code: ReasonCode, sentence: str) -> None:
        """The source's other classes still count, if they are most."""
        assert source.moments is not None
        kept = ~np.isin(source.moments.classes, swap.moved)
        if len(swap.moved) and 2 * kept.sum() > len(kept):
            self._use(source, source.moments.on_classes(kept))
            source.dropped_classes += tuple(swap.moved.tolist())
            source.flag(code, sentence)
        else:
            source.exclude(code, sentence)

    def _names(self, swap: Swap) -> str:
        return listed([self._study.classes[index] for index in swap.moved])

    def _column_findings(self, source: Findings, offer: Moments, verified: Ints) -> tuple[ColumnFinding, ...]:
        offered = np.unique(self._shared.columns[offer.places])
        kept = self._shared.columns[source.moments.places] if source.moments else np.arange(0)
        groups = {f"all {len(offered):,} columns": offered}
        if self._shared.is_table and self._shared.axes is None:
            groups = {self._study.shared_columns[column].name: column for column in offered}
        return tuple(
            ColumnFinding(
                name=name,
                finding="dropped"
                if not np.isin(columns, kept).any()
                else ("verified" if np.isin(columns, verified).any() else "unverified"),
            )
            for name, columns in groups.items()
        )
