"""CWAN written straight from the paper in plain PyTorch, sharing no code with the other methods.

It is the yardstick for the `cwan` method's loss and gradients, and for every method's speed. Keep it plain.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fedcwan.common.arrays import Ints
from fedcwan.simulations.pooled.domains import Domains

BETA = 0.03
TAU = 0.004


class PaperNetwork(nn.Module):
    """Needs two sources or more, each with every class, as the paper does."""

    def __init__(self, data: Domains, device: str) -> None:
        super().__init__()
        self.n_classes = data.n_classes
        self.x = [torch.tensor(domain.rows, device=device) for domain in data.all]
        self.y = [torch.tensor(domain.labels, dtype=torch.long, device=device) for domain in data.all]
        self.first = [nn.Linear(x.shape[1], 512) for x in self.x]
        self.second = [nn.Linear(512, 256) for _ in self.x]
        self.f = nn.Linear(256, data.n_classes)
        self.g_and_f = nn.ModuleList([*self.first, *self.second, self.f])
        self.d = nn.Sequential(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 2))
        for parameter in self.parameters():
            nn.init.trunc_normal_(parameter, std=0.01, a=-0.02, b=0.02)
        self.to(device)

    def embeddings(self) -> list[Tensor]:
        z = []
        for x, first, second in zip(self.x, self.first, self.second, strict=True):
            h = functional.leaky_relu(first(x), 0.2)
            e = functional.leaky_relu(second(h), 0.2)
            z.append(functional.normalize(e, dim=1, eps=1e-6))
        return z

    def source_weights(self, z: list[Tensor]) -> list[Tensor]:
        z_t, y_t = z[-1], self.y[-1]
        z_u = z_t[y_t < 0]
        p = self.f(z_u).softmax(dim=1)
        target_means = []
        for c in range(self.n_classes):
            z_lc = z_t[y_t == c]
            target_means.append((z_lc.sum(dim=0) + p[:, c] @ z_u) / (len(z_lc) + p[:, c].sum()))
        squashed = []
        for z_k, y_k in zip(z[:-1], self.y[:-1], strict=True):
            source_means = [z_k[y_k == c].mean(dim=0) for c in range(self.n_classes)]
            delta = (torch.stack(target_means) - torch.stack(source_means)).square().sum(dim=1).mean()
            squashed.append(torch.sigmoid(delta))
        return [torch.stack(squashed[:k] + squashed[k + 1 :]).mean() for k in range(len(squashed))]

    def domain_loss(self, z: list[Tensor], w: list[Tensor], u_s: list[float], u_t: list[float]) -> Tensor:
        def q(z_x: Tensor, u: list[float]) -> Tensor:
            error: Tensor = self.d(z_x) - z_x.new_tensor(u)
            return error.square().sum(dim=1).mean()

        return sum((w[k] * q(z[k], u_s) for k in range(len(w))), q(z[-1], u_t))

    def objective(self) -> Tensor:
        z = self.embeddings()
        w = self.source_weights(z)
        labelled = self.y[-1] >= 0
        loss = functional.cross_entropy(self.f(z[-1][labelled]), self.y[-1][labelled])
        for k in range(len(w)):
            loss = loss + w[k] * functional.cross_entropy(self.f(z[k]), self.y[k])
            loss = loss + (self.second[k].weight - self.second[-1].weight).abs().sum()
            loss = loss + (self.second[k].bias - self.second[-1].bias).abs().sum()
        for layer in (*self.first, *self.second, self.f):
            loss = loss + TAU / 2 * layer.weight.square().sum()
        return loss + BETA * self.domain_loss(z, w, u_s=[1, 0], u_t=[0, 1])

    def discriminator_loss(self) -> Tensor:
        with torch.no_grad():
            z = self.embeddings()
            w = self.source_weights(z)
        return self.domain_loss(z, w, u_s=[0, 1], u_t=[1, 0])

    def fit(self, steps: int) -> None:
        turns = [
            (torch.optim.Adam(self.g_and_f.parameters(), lr=0.004), self.objective),
            (torch.optim.Adam(self.d.parameters(), lr=0.001), self.discriminator_loss),
        ]
        for _ in range(steps):
            for optimiser, loss in turns:
                optimiser.zero_grad()
                torch.autograd.backward(loss())
                optimiser.step()


@dataclass(frozen=True)
class Transcription:
    steps: int = 500

    def fit_predict(self, data: Domains, *, seed: int, device: str) -> Ints:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = PaperNetwork(data, device)
        network.fit(self.steps)
        return np.asarray(network.f(network.embeddings()[-1]).argmax(dim=1).cpu())
