"""The posterior of the coefficients that sites have in common, given their views.

β ~ Normal(0, s I) for each class, and a site's own coefficients are a β + Normal(0, τ² s d I). The scale s
and each site's dispersion d are estimated by MacKay's updates of the marginal likelihood, as for a Student's
t. A site's strength a ~ Normal(1, τ²) is lower where its labels are noisy, which lowers its weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from fedcwan.common.arrays import Floats
from fedcwan.common.defaults import DEFAULTS
from fedcwan.server.learning.views import View

MODEL = DEFAULTS.posterior
ITERATIONS = 6


@dataclass(frozen=True)
class Gaussian:
    # Codes by classes; each row sums to 0.
    mean: Floats
    # Codes by codes, the same for every class.
    covariance: Floats
    # The prior variance s.
    scale: float


class Pool:
    """The summed precision of some views. Taking one out again costs no more than putting it in."""

    def __init__(self, width: int, n_classes: int, scale: float) -> None:
        self._scale = scale
        # By the classes that a view has.
        self._precisions: dict[tuple[int, ...], Floats] = {}
        self._shift = np.zeros((width, n_classes))

    def add(self, view: View, weight: float = 1.0, dispersion: float = 1.0) -> None:
        """A weight of -1 takes the view out."""
        weighted = view.design.T * (weight * precisions(view, self._scale * dispersion))
        classes = tuple(view.classes.tolist())
        self._precisions[classes] = self._precisions.get(classes, 0) + weighted @ view.design
        self._shift[:, view.classes] += weighted @ view.means

    def posterior(self) -> Gaussian:
        """Returns the exact mean, with the covariance averaged over the classes where views lack some."""
        width, n_classes = self._shift.shape
        precision = np.eye(width) / self._scale
        for classes, part in self._precisions.items():
            precision += part * ((len(classes) - 1) / (n_classes - 1))
        covariance = np.linalg.inv(precision)
        is_whole = all(len(classes) == n_classes for classes in self._precisions)
        mean = covariance @ self._shift if is_whole else self._solve(covariance)
        return Gaussian(mean, covariance, self._scale)

    def _solve(self, covariance: Floats) -> Floats:
        shape, size = self._shift.shape, (self._shift.size,) * 2

        def times_precision(flat: Floats) -> Floats:
            mean = flat.reshape(shape)
            product = mean / self._scale
            for classes, part in self._precisions.items():
                own = mean[:, classes]
                product[:, classes] += part @ (own - own.mean(axis=1, keepdims=True))
            return product.ravel()

        guess = LinearOperator(size, lambda flat: (covariance @ flat.reshape(shape)).ravel(), dtype=float)
        operator = LinearOperator(size, times_precision, dtype=float)
        return np.asarray(
            cg(operator, self._shift.ravel(), M=guess, rtol=1e-6, maxiter=100)[0].reshape(shape)
        )


def precisions(view: View, scale: float) -> Floats:
    """Returns each direction's precision. However many rows a site claims, sites differ, which bounds it."""
    return 1 / (1 + MODEL.site_variance * scale * view.site_gains)


def pooled(
    views: Sequence[View], weights: Floats, dispersions: Floats, scale: float, n_classes: int
) -> Gaussian:
    pool = Pool(views[0].design.shape[1], n_classes, scale)
    for view, weight, dispersion in zip(views, weights, dispersions, strict=True):
        pool.add(view, weight, dispersion)
    return pool.posterior()


def leverage(view: View, posterior: Gaussian, dispersion: float) -> float:
    """Returns how many of the coefficients the view determines: its part of the trace of the hat matrix."""
    variances = ((view.design @ posterior.covariance) * view.design).sum(axis=1)
    return float(precisions(view, posterior.scale * dispersion) @ variances) * view.contrasts


def own_scale(view: View) -> float:
    """Returns the scale s under which this view by itself is most probable."""
    scales = np.geomspace(*MODEL.scale_limits, 25)
    variances = 1 + np.outer(scales, view.gains)
    costs = (np.square(view.means).sum(axis=1) / variances + view.contrasts * np.log(variances)).sum(axis=1)
    return float(scales[np.argmin(costs + MODEL.prior_degrees * (1 / scales + np.log(scales)))])


def typical_scale(views: Sequence[View]) -> float:
    """Returns the median of the views' own scales."""
    return float(np.exp(np.median(np.log([own_scale(view) for view in views]))))


def fit_consensus(views: Sequence[View], n_classes: int) -> tuple[Gaussian, list[View], Floats]:
    """Returns the posterior, the views with their strengths, and their dispersions."""
    degrees, scale = MODEL.prior_degrees, typical_scale(views)
    weights, strengths = np.ones((2, len(views)))
    # A view far stronger than the others starts as an outlier, or it would set the scale.
    dispersions = np.maximum([own_scale(view) / (scale * MODEL.strength_limits[1] ** 2) for view in views], 1)
    for _ in range(ITERATIONS):
        posterior, determined = pooled(views, weights, dispersions, scale, n_classes), 0.0
        for at, view in enumerate(views):
            weight, predicted = precisions(view, scale * dispersions[at]), view.predicted(posterior.mean)
            misfit = dispersions[at] * weight @ np.square(view.means - predicted).sum(axis=1)
            own = leverage(view, posterior, dispersions[at])
            dispersions[at] = max((misfit + degrees) / (len(weight) * view.contrasts - own + degrees), 1)
            determined += own
            shape = predicted / view.strength
            seen, size = (
                MODEL.site_variance * weight @ (shape * part).sum(axis=1) for part in (view.means, shape)
            )
            strengths[at] = np.clip((seen + 1) / (size + 1), *MODEL.strength_limits)
        # The consensus has the strength of the sites that count.
        usual = np.average(strengths, weights=strengths**2)
        views = [view.with_strength(own) for view, own in zip(views, strengths / usual, strict=True)]
        scale = (np.square(posterior.mean).sum() + degrees) / (determined + degrees)
        scale = float(np.clip(scale, *MODEL.scale_limits))
    return pooled(views, weights, dispersions, scale, n_classes), list(views), dispersions
