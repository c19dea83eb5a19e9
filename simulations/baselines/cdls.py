"""CDLS, cross-domain landmark selection (Tsai, Yeh and Wang 2016). It takes one source.

`a` and `b` hold a weight for each source and each unlabelled row, in the column of its class.
"""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.svm import NuSVC
from torch import Tensor

from fedcwan.common.arrays import Ints, one_hot
from fedcwan.simulations.pooled.domains import Domains

_TINY = 1e-12


@dataclass(frozen=True)
class Cdls:
    width: int = 100
    landmark_share: float = 0.5
    ridge: float = 0.5
    rounds: int = 5
    landmark_steps: int = 100

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        source, target = data.all
        axes = PCA(min(self.width, *target.rows.shape), random_state=seed).fit(target.rows).components_
        z = torch.tensor(target.rows @ axes.T).double()
        # Coordinates in the span of the rows give the same solution from a smaller system.
        x = torch.linalg.qr(torch.tensor(source.rows).double().T, mode="r").R.T
        labels, known = (torch.tensor(one_hot(domain.labels, data.n_classes)).double() for domain in data.all)
        a, b, centre = labels, torch.zeros_like(known), z.mean(dim=0)
        for done in range(1, self.rounds + 1):
            mapped = x @ best_map(x, z, a, known, b, centre, self.ridge)
            predictions = _classify(mapped, z, a * known.sum() / len(a), known)
            if done < self.rounds:
                guesses = torch.tensor(one_hot(predictions, data.n_classes) * ~target.labelled[:, None])
                a, b = self._landmarks(mapped, z, labels, known, guesses.double())
                centre = _mean(z, known + b)
        return predictions

    def _landmarks(
        self, s: Tensor, z: Tensor, labels: Tensor, known: Tensor, guesses: Tensor
    ) -> list[Tensor]:
        """Frank-Wolfe steps, in place of the authors' interior-point solver."""
        weights = [self.landmark_share * labels, self.landmark_share * guesses]
        for step in range(self.landmark_steps):
            a, b = (part.requires_grad_() for part in weights)
            slopes = torch.autograd.grad(mismatch(s, z, a, known, b), (a, b))
            corners = map(self._cheapest, slopes, (labels, guesses))
            weights = [
                now.detach().lerp(to, 2 / (step + 3)) for now, to in zip(weights, corners, strict=True)
            ]
        return weights

    def _cheapest(self, slopes: Tensor, members: Tensor) -> Tensor:
        """Gives each class's share of weight to its rows of least slope."""
        ranks = slopes.masked_fill(members == 0, torch.inf).argsort(dim=0).argsort(dim=0)
        return (self.landmark_share * members.sum(dim=0) - ranks).clamp(0, 1)


def _mean(rows: Tensor, weights: Tensor) -> Tensor:
    return weights.sum(dim=1) @ rows / weights.sum()


def _pair_counts(a: Tensor, known: Tensor, b: Tensor) -> Tensor:
    a_c, n_c, b_c = (weights.sum(dim=0) for weights in (a, known, b))
    return a_c * n_c + a_c * b_c + b_c * n_c + _TINY


def _distances(rows: Tensor, weights: Tensor, others: Tensor, other_weights: Tensor) -> Tensor:
    """For each class, the weighted sum of squared distances over all pairs."""
    squares, other_squares = rows.square().sum(dim=1) @ weights, others.square().sum(dim=1) @ other_weights
    products = ((weights.T @ rows) * (other_weights.T @ others)).sum(dim=1)
    return squares * other_weights.sum(dim=0) + other_squares * weights.sum(dim=0) - 2 * products


def _averaging(a: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Matrices that give the means of the classes that both sides have, and 0 for any other."""
    compared = (a.sum(dim=0) > 0) & (target.sum(dim=0) > 0)
    return (a * compared / (a.sum(dim=0) + _TINY)).T, (target * compared / (target.sum(dim=0) + _TINY)).T


def mismatch(s: Tensor, z: Tensor, a: Tensor, known: Tensor, b: Tensor) -> Tensor:
    """The objective, but for the ridge term."""
    of_source, of_target = _averaging(a, known + b)
    means = (_mean(s, a) - _mean(z, known + b)).square().sum() + (
        of_source @ s - of_target @ z
    ).square().sum()
    pairs = _distances(s, a, z, known + b) + _distances(z, known, z, b)
    return means + (pairs / _pair_counts(a, known, b)).sum()


def best_map(
    x: Tensor, z: Tensor, a: Tensor, known: Tensor, b: Tensor, centre: Tensor, ridge: float
) -> Tensor:
    """The linear map of the source's rows that minimises the objective."""
    target = known + b
    of_source, of_target = _averaging(a, target)
    means, wanted = torch.vstack([_mean(x, a), of_source @ x]), torch.vstack([centre, of_target @ z])
    pulls = a / _pair_counts(a, known, b)
    left = means.T @ means + (x.T * (pulls @ target.sum(dim=0))) @ x + ridge * torch.eye(x.shape[1])
    solution: Tensor = torch.linalg.solve(left, means.T @ wanted + x.T @ pulls @ (target.T @ z))
    return solution


def _classify(s: Tensor, z: Tensor, source_weights: Tensor, known: Tensor) -> Ints:
    weights, labels = (part.numpy() for part in torch.vstack([source_weights, known]).max(dim=1))
    used = weights > 0
    totals = np.bincount(labels[used], weights[used])
    least, most = totals[totals > 0].min(), totals.max()
    # Classes of very unequal weight make ν = 0.5 infeasible.
    classifier = NuSVC(nu=min(0.5, 1.9 * least / (least + most)), kernel="linear")
    classifier.fit(torch.vstack([s, z]).numpy()[used], labels[used], weights[used])
    return np.asarray(classifier.predict(z.numpy()))
