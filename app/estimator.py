"""The scikit-learn estimator."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from fedcwan.common.arrays import Floats
from fedcwan.common.errors import InputError
from fedcwan.common.limits import parse_epsilon
from fedcwan.common.matching import given_shares, propose_study
from fedcwan.common.progress import silent
from fedcwan.common.reading import site_from_arrays, values_like
from fedcwan.common.site_data import Kind
from fedcwan.console import progress_bars
from fedcwan.simulations.methods import run_method
from fedcwan.simulations.problem import Problem


class CWANClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Labels a target's rows with the help of sources that have other columns.

    Parameters
    ----------
    method : "federated", "cwan", "wamda" or "wamda-domainnet"
        All but the first pool the rows.
    same_columns : bool
        Whether the matrices' columns mean the same at every site. DataFrames share columns by name.
    classes : sequence or None
        The only classes to predict. By default the target's, and those of sources that share columns.
    class_shares : mapping or None
        Known shares of the target's rows, such as {"died": 0.07}. By default partners and labels tell them.
    epsilon : float or None
        Previews sources with this privacy bound, as a deployment has them. None gives exact statistics.
    kind : "table", "features" or None
        Whether the target's columns are scaled each on its own or all alike. By default the data decide.
    device : "auto", "cpu" or "cuda"
    verbose : bool
        Whether to show progress bars.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : the classes, sorted
    transduction_, label_distributions_ : the class and the class probabilities of each row of X
    label_next_ : the places in X of unlabelled rows, the one most worth labelling first
    audit_ : what audit.json holds
    notes_ : by site, what reading used and dropped
    """

    def __init__(
        self,
        method: str = "federated",
        *,
        same_columns: bool = False,
        classes: Sequence[Any] | None = None,
        class_shares: Mapping[Any, float] | None = None,
        epsilon: float | None = None,
        kind: Kind | None = None,
        device: str = "auto",
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.method = method
        self.same_columns = same_columns
        self.classes = classes
        self.class_shares = class_shares
        self.epsilon = epsilon
        self.kind = kind
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sources: Mapping[str, tuple[Any, Any]] | None = None) -> Self:
        """In `y`, -1, None or NaN marks an unlabelled row. `sources` maps each name to its (X, y)."""
        self._check_call(y, sources)
        target, own_values = site_from_arrays(X, y, name="target", kind=self.kind)
        read = [site_from_arrays(*pair, name=str(name)) for name, pair in (sources or {}).items()]
        sites = tuple(site for site, _ in read)
        wanted = [] if self.classes is None else list(self.classes)
        study = propose_study(target, sites, same_columns=self.same_columns, classes=list(map(str, wanted)))
        shares = given_shares(
            ((str(name), p) for name, p in (self.class_shares or {}).items()), study.classes
        )
        if (epsilon := parse_epsilon(self.epsilon)) is not None:
            pairs = (sources or {}).items()
            sites = tuple(site_from_arrays(*pair, name=str(n), private_in=study)[0] for n, pair in pairs)
        with progress_bars() if self.verbose else nullcontext(silent) as progress:
            outcome = run_method(
                self.method,
                Problem(target, sites, study, shares, epsilon),
                seed=self._seed(),
                progress=progress,
                device=self.device,
            )
        value_of = {str(value): value for value in wanted}
        for site, values in (*read, (target, own_values)):
            value_of |= dict(zip(site.classes, values, strict=True))
        is_all_own = set(study.classes) <= set(target.classes)
        classes = np.array(
            [value_of[name] for name in study.classes], own_values.dtype if is_all_own else None
        )
        self._order = np.argsort(classes)
        self._model = outcome.model
        self.classes_ = classes[self._order]
        self.label_distributions_ = outcome.probabilities[:, self._order]
        self.transduction_ = self.classes_[self.label_distributions_.argmax(axis=1)]
        self.label_next_ = outcome.label_next
        self.audit_ = outcome.audit.model_dump(mode="json")
        self.notes_ = {site.name: list(site.notes) for site in (target, *sites)}
        self.n_features_in_ = X.shape[1] if target.layout.columns else target.layout.width
        self.__dict__.pop("feature_names_in_", None)
        if target.layout.columns and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """A row's probabilities do not depend on the other rows of X."""
        check_is_fitted(self)
        notes: list[str] = []
        values = values_like(X, self._model.layout, notes)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return self._model.predict_proba(values)[:, self._order]

    def predict(self, X: Any) -> Any:
        places = self.predict_proba(X).argmax(axis=1)
        return self.classes_[places]

    def _check_call(self, y: Any, sources: Any) -> None:
        if self.kind not in (None, "table", "features"):
            raise InputError(f'kind is "table", "features" or None, not {self.kind!r}.')
        if not isinstance(self.class_shares, Mapping | None):
            raise InputError('class_shares maps classes to their shares, as in {"died": 0.07}.')
        if y is None and not sources:
            raise InputError("Without sources, fit requires y to be passed, but the target y is None.")
        if sources is not None and not (
            isinstance(sources, Mapping)
            and all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in sources.values())
        ):
            raise InputError('sources maps each name to a pair, as in {"north": (X_north, y_north)}.')

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        return int(self.random_state if isinstance(self.random_state, Integral) else generator.randint(2**31))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags
