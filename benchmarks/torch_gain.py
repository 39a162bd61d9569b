"""The gain as VIME is usually implemented: one PyTorch backward pass for each transition."""

import math

import numpy as np
import torch
from torch.nn.functional import softplus


class TorchGain:
    def __init__(self, posterior, step_size):
        self.layers = [
            [torch.tensor(np.array(leaf), requires_grad=True) for leaf in layer]
            for layer in posterior
        ]
        self.step_size = step_size

    def __call__(self, x, y, noise=None):
        """The gain of each row, with fresh noise unless `noise` is given."""
        parameters = [leaf for layer in self.layers for leaf in layer]
        inverse_fisher = self._inverse_fisher()
        gains = []
        for row, (one_x, one_y) in enumerate(zip(torch.tensor(x), torch.tensor(y), strict=True)):
            own_noise = noise and [torch.tensor(np.array(zeta[0, row])) for zeta in noise]
            grads = torch.autograd.grad(self._loss(one_x, one_y, own_noise), parameters)
            flat = torch.cat([grad.ravel() for grad in grads])
            gains.append(0.5 * self.step_size**2 * torch.dot(flat**2, inverse_fisher).item())
        return np.array(gains)

    @torch.no_grad()
    def _inverse_fisher(self):
        parts = []
        for _, w_rho, _, b_rho in self.layers:
            for rho in (w_rho, b_rho):
                variance = softplus(rho) ** 2
                parts += [variance.ravel(), (variance / (2 * torch.sigmoid(rho) ** 2)).ravel()]
        return torch.cat(parts)

    def _loss(self, hidden, target, noise):
        for depth, (w_mu, w_rho, b_mu, b_rho) in enumerate(self.layers):
            hidden = torch.relu(hidden) if depth else hidden
            variance = hidden**2 @ softplus(w_rho) ** 2 + softplus(b_rho) ** 2
            zeta = noise[depth] if noise else torch.randn_like(variance)
            hidden = hidden @ w_mu + b_mu + variance.sqrt() * zeta
        mean, raw = hidden.chunk(2)
        log_variance = -10 + 12 * torch.sigmoid(raw + math.log(5))
        return 0.5 * torch.sum((target - mean) ** 2 * torch.exp(-log_variance) + log_variance)
