"""The mathematics written the slow, obvious way, sharing no code with the package."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from vime_jax.bnn import Layer
from vime_jax.tabular import MDP


def random_problem(sizes, batch, samples=1, sigma=0.1, shared=False, seed=0, dtype=np.float32):
    """A posterior whose σ's scatter around `sigma`, with inputs, Gaussian targets and noise."""
    rng = np.random.default_rng(seed)

    def normal(*shape, scale=1.0):
        return jnp.asarray((scale * rng.normal(size=shape)).astype(dtype))

    def rho(*shape):
        return jnp.asarray(np.log(np.expm1(sigma * rng.uniform(0.5, 1.5, shape))).astype(dtype))

    posterior = tuple(
        Layer(normal(i, o, scale=i**-0.5), rho(i, o), normal(o, scale=0.1), rho(o))
        for i, o in itertools.pairwise(sizes)
    )
    noise = tuple(normal(samples, 1 if shared else batch, o) for o in sizes[1:])
    return posterior, normal(batch, sizes[0]), normal(batch, sizes[-1] // 2), noise


def forward(posterior, x, noise, activation=jax.nn.relu):
    for depth, (layer, zeta) in enumerate(zip(posterior, noise, strict=True)):
        x = activation(x) if depth else x
        variance = x**2 @ jax.nn.softplus(layer.w_rho) ** 2 + jax.nn.softplus(layer.b_rho) ** 2
        x = x @ layer.w_mu + layer.b_mu + jnp.sqrt(variance) * zeta
    return x


def gain(posterior, x, y, noise, log_likelihood, step_size, activation=jax.nn.relu):
    """½ λ² gᵀ H⁻¹ g, with one gradient per row from `vmap(grad)`."""

    def loss(posterior, x, y, noise):
        output = forward(posterior, x[None], [zeta[:, None] for zeta in noise], activation)
        return -log_likelihood(output, jax.tree.map(lambda leaf: leaf[None], y)).mean()

    def one_row(x, y, noise):
        total = 0.0
        for layer, grad in zip(posterior, jax.grad(loss)(posterior, x, y, noise), strict=True):
            for rho, g_mu, g_rho in ((layer.w_rho, *grad[:2]), (layer.b_rho, *grad[2:])):
                sigma = jax.nn.softplus(rho)
                total += jnp.sum(
                    (g_mu * sigma) ** 2 + (g_rho * sigma / jax.nn.sigmoid(rho)) ** 2 / 2
                )
        return 0.5 * step_size**2 * total

    noise = [jnp.broadcast_to(zeta, (len(zeta), len(x), zeta.shape[2])) for zeta in noise]
    return jax.vmap(one_row, (0, 0, 1))(x, y, noise)


def kl(q, p):
    """The textbook formula in extended precision."""
    total = 0
    for a, b in zip(q, p, strict=True):
        for part in (slice(0, 2), slice(2, 4)):
            (mu, rho), (mu0, rho0) = (np.asarray(layer[part], np.longdouble) for layer in (a, b))
            sigma, sigma0 = np.log1p(np.exp(rho)), np.log1p(np.exp(rho0))
            ratio = (sigma / sigma0) ** 2
            total += 0.5 * np.sum(ratio - 1 - np.log(ratio) + ((mu - mu0) / sigma0) ** 2)
    return float(total)


def linear_covariance(features, sigma):
    """The posterior covariance of a linear model's weights, by inverting its precision."""
    features = np.float64(features)
    return np.linalg.inv(np.eye(features.shape[1]) / sigma**2 + features.T @ features)


def expected_kl(covariance, phi):
    """KL[posterior ‖ prior] after seeing y = φ · w + noise, averaged over y by quadrature."""
    phi, precision = np.float64(phi), np.linalg.inv(covariance)
    after = np.linalg.inv(precision + np.outer(phi, phi))
    points, weights = np.polynomial.hermite_e.hermegauss(5)
    means = np.outer(points * np.sqrt(1 + phi @ covariance @ phi), after @ phi)
    log_ratio = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(after)[1]
    kls = np.trace(precision @ after) + np.sum(means @ precision * means, 1) - len(phi) + log_ratio
    return 0.5 * weights @ kls / weights.sum()


def assert_trees_equal(a, b):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for left, right in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        np.testing.assert_array_equal(left, right, strict=True)


def trees_differ(a, b):
    pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    return any(not np.array_equal(left, right) for left, right in pairs)


def all_finite(tree):
    return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))


def random_mdp(seed, states, actions):
    """Dense dynamics in which about a quarter of the transitions are impossible."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(size=(states, actions, states))
    weights *= (weights > 0.25) | (weights == weights.max(axis=-1, keepdims=True))
    transition = weights / weights.sum(axis=-1, keepdims=True)
    return MDP(transition, rng.normal(size=(states, actions)), rng.dirichlet(np.ones(states)))
