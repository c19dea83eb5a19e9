"""The one formula for trust, and what the sources teach with the weights that they got."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedcwan.common.arrays import Floats, Ints
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import NoisySummary, PooledResult, ReasonCode
from fedcwan.server.audit import DOWN_WEIGHTED_UNDER
from fedcwan.server.learning.bridge import Measurement
from fedcwan.server.learning.consensus import Gaussian, fit_consensus, leverage, own_scale, pooled
from fedcwan.server.learning.propagation import pooled_similarity
from fedcwan.server.learning.shares import partners_shares
from fedcwan.server.learning.target import Target
from fedcwan.server.learning.teacher import Advice
from fedcwan.server.learning.validation import calibration_slope
from fedcwan.server.trust.classes import classes_to_predict
from fedcwan.server.trust.findings import Findings
from fedcwan.server.trust.skill import skill_of

_STRENGTH = "How far apart its classes stand, in the way that other sites' do; 1 is usual."


class Weighing:
    """Sets each source's trust: 0 unless it is believed, else its information over the largest.

    A source's information is its leverage, the number of the model's coefficients that it determines. With no
    usable shared column it informs only the classes' shares and geometry, and its skill stands in.
    """

    def __init__(
        self,
        sources: Mapping[str, Findings],
        target: Target,
        given_shares: Floats | None = None,
        bridge: Measurement | None = None,
    ) -> None:
        self._sources = {name: source for name, source in sources.items() if source.is_believed}
        self._classes = classes_to_predict(target, list(self._sources.values()), given_shares)
        self._labelled = np.flatnonzero(target.label_counts)
        self._views = {name: source.view for name, source in self._sources.items() if source.view}
        skills = {name: skill_of(s.summary)[0] for name, s in self._sources.items() if s.view is None}
        worth = DEFAULTS.vetting.unshared_trust if self._views else 1.0
        trust = {name: worth * skill / max(skills.values()) for name, skill in skills.items()}
        self._slope, self.taught_by = 1.0, tuple(self._views)
        self._effects = bridge.effects(self.taught_by) if bridge and bridge.signals else None
        if self._views:
            consensus, views, self._dispersions = fit_consensus(
                list(self._views.values()), len(self._classes)
            )
            self._views = dict(zip(self._views, views, strict=True))
            self._scale, leverages = consensus.scale, {}
            for (name, view), dispersion in zip(self._views.items(), self._dispersions, strict=True):
                self._sources[name].dispersion = float(dispersion)
                leverages[name] = leverage(view, consensus, dispersion)
            trust |= {name: value / max(leverages.values()) for name, value in leverages.items()}
            weights = np.array(list(leverages.values()))
            self._slope = calibration_slope(
                views, self._dispersions, weights, self._scale, len(self._classes)
            )
        for name, source in self._sources.items():
            source.trust = trust[name]
            if source.view:
                detail = "How many times more than usual it differs from the other sites, as a variance."
                source.note("strength", self._views[name].strength, _STRENGTH)
                source.note("dispersion", source.dispersion, detail)

    def is_mostly_noise(self, consensus: Gaussian) -> bool:
        """Returns whether private sources leave most of the prior variance along their own views."""
        views = self._views.values()
        left = sum(np.vdot(view.design @ consensus.covariance, view.design) for view in views)
        settled = 1 - left / (consensus.scale * sum(view.gains.sum() for view in views))
        # A pooled result also gives as noise that some of its codes rest on fewer rows.
        is_pooled = any(isinstance(source.summary, PooledResult) for source in self._sources.values())
        least = DEFAULTS.privacy.noisy_share * is_pooled
        return all(view.noise_share > least for view in views) and settled < DEFAULTS.privacy.least_settled

    def why_less(self, name: str) -> tuple[ReasonCode, str]:
        """Returns why a source against which nothing speaks counts for less than another."""
        source, code = self._sources[name], ReasonCode.LESS_INFORMATIVE
        if source.view is None and self._views:
            return code, "It shares no usable column, so it only tells of the classes. That is no fault."
        if source.view is None:
            code = ReasonCode.WEAK_SIGNAL
        elif source.view.noise_share > DEFAULTS.privacy.noisy_share and source.dispersion < 2:
            code = ReasonCode.PRIVACY_NOISE
        elif source.view.counts.min() < DEFAULTS.vetting.few_rows:
            code = ReasonCode.LESS_INFORMATIVE
        elif (
            self._views[name].strength ** 2
            < DOWN_WEIGHTED_UNDER * max(v.strength for v in self._views.values()) ** 2
        ):
            is_weak = own_scale(source.view) < DOWN_WEIGHTED_UNDER * self._scale
            code = ReasonCode.WEAK_SIGNAL if is_weak else ReasonCode.LESS_RELEVANT
        elif DOWN_WEIGHTED_UNDER * source.dispersion > self._dispersions.min():
            code = ReasonCode.LESS_RELEVANT
        return code, code.sentence

    def advice(self, conditional: Mapping[str, float] | None = None) -> Advice | None:
        """Returns None if nothing is taught. A source counts by trust times its `conditional` weight."""
        if not self._sources:
            return None
        factors = dict.fromkeys(self._sources, 1.0) if conditional is None else conditional
        n_classes, classes, consensus = len(self._classes), self._classes, None
        if self._views:
            powers: Floats = np.array([factors[name] for name in self._views])
            views = list(self._views.values())
            consensus = pooled(views, powers / powers.max(), self._dispersions, self._scale, n_classes)
        sources = list(self._sources.values())
        weights = [source.trust * factors[name] for name, source in self._sources.items()]
        doubt = float(np.exp(max(min((own.unrelated_factor for own in sources if own.view), default=0), 0)))
        sites = [
            (*own, weight)
            for own, weight in zip(_class_counts(sources, self._labelled), weights, strict=True)
        ]
        noises = [getattr(source.summary, "count_noise", 0.0) for source in sources]
        similarity = pooled_similarity([source.summary for source in sources], weights, n_classes)
        shares = partners_shares(sites, n_classes, noises)
        advice = Advice(classes, shares, consensus, similarity, self._slope, doubt, self._effects)
        return advice if classes.sum() > 1 else None


def _class_counts(sources: Sequence[Findings], labelled: Ints) -> Iterator[tuple[Ints, Floats]]:
    """Yields each source's classes and rows. A class that no site shows is as rare as noise allows.

    One that the target has `labelled` is there, and sources that do not show it may just not record it.
    """
    shown = np.concatenate([source.class_counts[0] for source in sources])
    for source in sources:
        classes, counts = source.summary.classes, source.summary.row_counts.astype(float)
        is_faint = ~np.isin(classes, [*shown, *labelled, *source.dropped_classes])
        kept = np.isin(classes, source.class_counts[0]) | is_faint
        if isinstance(source.summary, NoisySummary):
            counts = np.maximum(counts, source.summary.count_noise / 2)
        yield classes[kept], counts[kept]
