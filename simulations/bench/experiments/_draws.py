"""Seeded draws of rows, class sizes, partners and labels, on which the propagation's weights are fitted."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from sklearn import datasets

from fedcwan.client.source import ExactSource
from fedcwan.common.arrays import UNLABELLED, Floats, Ints, ranks_in_class
from fedcwan.common.matching import propose_study
from fedcwan.common.messages import Summary, SummaryRequest
from fedcwan.common.preparation import fit_reduced
from fedcwan.common.reading import ReadOptions, read_site, site_from_arrays
from fedcwan.common.site_data import Layout, SiteData
from fedcwan.common.study import Study
from fedcwan.server.learning.consensus import fit_consensus
from fedcwan.server.learning.posterior import Posterior
from fedcwan.server.learning.propagation import pooled_similarity
from fedcwan.server.learning.shares import among, partners_shares
from fedcwan.server.learning.target import Target

MOST_ROWS = 1200
# The largest class over the smallest, in a thinned target.
SKEW = 10
# Files of these kinds have the same columns in every domain. Word counts may not.
NETWORKS = ("resnet18", "resnet50", "googlenet", "decaf6")


@dataclass(frozen=True)
class Setting:
    name: str
    labels_per_class: int
    draws: int = 1
    at_random: bool = False
    similarity: Literal["real", "scrambled", "none"] = "real"
    has_prior: bool = False


SETTINGS = (
    Setting("3 labels", 3, draws=8),
    Setting("1 label", 1),
    Setting("15 labels", 15),
    Setting("5 at random", 5, at_random=True),
    Setting("no partner", 3, similarity="none"),
    Setting("scrambled partners", 3, similarity="scrambled"),
    Setting("shared, no label", 0, has_prior=True),
    # About a third of the classes get no label.
    Setting("shared, 1 at random", 1, at_random=True, has_prior=True),
    Setting("shared, 3 labels", 3, has_prior=True),
)


@dataclass(frozen=True)
class Draw:
    """One target, what its partners say, and several choices of its labelled rows."""

    rows: Floats
    truth: Ints
    is_skewed: bool
    similarity: Floats | None
    prior: Floats | None
    labels: tuple[tuple[Setting, Ints], ...]

    @property
    def n_classes(self) -> int:
        return int(self.truth.max()) + 1

    def advice(self, setting: Setting) -> tuple[Floats | None, Floats | None]:
        prior = self.prior if setting.has_prior else None
        if self.similarity is None or setting.similarity == "none":
            return None, prior
        if setting.similarity == "real":
            return self.similarity, prior
        order = np.random.default_rng(len(self.rows)).permutation(len(self.similarity))
        return self.similarity[np.ix_(order, order)], prior


def shared_prior(target: SiteData, study: Study, summaries: list[Summary]) -> Floats:
    """The logits that the partners' shared columns give the target's rows, with every partner trusted."""
    own = Target(target, study, np.random.default_rng(0))
    assert own.shared is not None
    views = [own.shared.view(moments) for moments in map(own.shared.reported, summaries) if moments]
    shares = partners_shares([(view.classes, view.counts, 1.0) for view in views], len(study.classes))
    consensus = fit_consensus(views, len(shares))[0]
    posterior = Posterior(own.codes, among(shares, np.ones(len(shares), bool)), consensus, by_class=False)
    return posterior.fit(np.full(len(own.codes), UNLABELLED)).layer(own.codes)


def read_folder(folder: Path) -> list[SiteData]:
    """Files named DOMAIN_KIND.npz or DOMAIN.npz, with the same classes."""
    paths = sorted(folder.glob("*.npz"))
    return [read_site(path, ReadOptions(), name=path.stem, role="source") for path in paths]


def draws_of(sites: list[SiteData], seed: int) -> list[Draw]:
    """Each site as the target, once with its own class sizes and once thinned."""
    return [
        _draw(site, sites, np.random.default_rng([seed, at, is_skewed]), is_skewed=is_skewed)
        for at, site in enumerate(sites)
        for is_skewed in (False, True)
    ]


def real_tables(seed: int) -> list[Draw]:
    loaders = datasets.load_digits, datasets.load_wine, datasets.load_iris, datasets.load_breast_cancer
    return _table_draws([load(return_X_y=True) for load in loaders], seed)


def generated_tables(seed: int) -> list[Draw]:
    """Few columns, and 2 to 6 classes that are mostly well apart."""
    tables = [
        datasets.make_classification(
            200,
            2 * width,
            n_informative=width,
            n_classes=n_classes,
            n_clusters_per_class=1,
            class_sep=1.5,
            random_state=100 * seed + 10 * n_classes + width,
        )
        for n_classes in range(2, 7)
        for width in (4, 8)
    ]
    return _table_draws(tables, seed)


def _table_draws(tables: list[tuple[Floats, Ints]], seed: int) -> list[Draw]:
    """Tables have no partners."""
    rng, draws = np.random.default_rng(seed), []
    for table in tables:
        site = site_from_arrays(*table, name="table")[0]
        for target in (site, site.take(thinned(site.labels, rng))):
            labels = tuple(pair for pair in drawn_labels(target.labels, rng) if not pair[0].has_prior)
            draws.append(Draw(prepared(target), target.labels, target is not site, None, None, labels))
    return draws


def drawn_labels(truth: Ints, rng: np.random.Generator) -> tuple[tuple[Setting, Ints], ...]:
    def hidden(setting: Setting) -> Ints:
        sizes = np.bincount(truth)
        if setting.at_random:
            kept = rng.permutation(len(truth)) < min(setting.labels_per_class * len(sizes), len(truth) // 2)
        else:
            kept = ranks_in_class(truth, rng) < np.minimum(setting.labels_per_class, 0.75 * sizes)[truth]
        return np.where(kept, truth, UNLABELLED)

    return tuple((setting, hidden(setting)) for setting in SETTINGS for _ in range(setting.draws))


def thinned(labels: Ints, rng: np.random.Generator) -> Ints:
    """The rows that are left when the classes, in a random order, keep from all down to a tenth."""
    sizes = np.bincount(labels)
    kept = np.maximum(sizes * rng.permutation(np.geomspace(1, 1 / SKEW, len(sizes))), 5)
    return np.flatnonzero(ranks_in_class(labels, rng) < kept[labels])


def prepared(site: SiteData) -> Floats:
    preparation, encoded = fit_reduced(site)
    return preparation.normalise(preparation.project(encoded))


def _draw(site: SiteData, sites: list[SiteData], rng: np.random.Generator, *, is_skewed: bool) -> Draw:
    domain, _, kind = site.name.partition("_")
    others = [sites[at] for at in rng.permutation(len(sites)) if sites[at].name.partition("_")[0] != domain]
    peers = [other for other in others if kind in NETWORKS and other.name.endswith(kind)]
    # With no peer, the partner that shares columns holds the rest of the target's own file.
    is_own = ranks_in_class(site.labels, rng) < (1 if peers else 0.6) * np.bincount(site.labels)[site.labels]
    own, rest = np.flatnonzero(is_own), np.flatnonzero(~is_own)
    own = own[thinned(site.labels[own], rng)] if is_skewed else own
    target = site.take(np.sort(rng.permutation(own)[:MOST_ROWS]))
    # Translations hold the same articles in the same order, and a partner must not have the target's.
    partners = [other.take(rest) if np.array_equal(other.labels, site.labels) else other for other in others]
    _, summaries = _summaries(target, partners[:2], same_columns=False)
    similarity = pooled_similarity(summaries, [1.0] * len(summaries), len(site.classes))
    columns = np.flatnonzero(rng.random(site.layout.width) < (1 if peers else rng.choice([0.05, 0.25, 1])))
    narrow, *sharing = (
        replace(each, values=each.values[:, columns], layout=Layout(width=len(columns)), kind="features")
        for each in (target, *(peers[:2] or [replace(site.take(rest), name="rest")]))
    )
    prior = shared_prior(narrow, *_summaries(narrow, sharing, same_columns=True))
    return Draw(
        prepared(target), target.labels, is_skewed, similarity, prior, drawn_labels(target.labels, rng)
    )


def _summaries(
    target: SiteData, partners: list[SiteData], *, same_columns: bool
) -> tuple[Study, list[Summary]]:
    study = propose_study(target, partners, classes=target.classes, same_columns=same_columns)
    replies = (ExactSource(partner, study, secret=0).answer(0, SummaryRequest()) for partner in partners)
    return study, [reply for reply in replies if isinstance(reply, Summary)]
