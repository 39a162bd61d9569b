"""An exact belief, with a full covariance, over the weights of a linear model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from vime_jax._kernels import contract
from vime_jax._settings import number

# A larger solve wakes OpenBLAS's threads, which then spin on the cores that the training needs.
_ROWS_AT_ONCE, _BLOCK = 24, 16


class LinearBelief(NamedTuple):
    """A Gaussian belief over w in the model y = φ · w + noise, whose noise has variance 1.

    Its covariance is `root @ root.T`. Neither that nor the gain depends on the targets y, so the
    mean is not kept. In float32 the precision itself would stop being positive definite.
    """

    root: jax.Array


def linear_prior(num_features: int, sigma: ArrayLike = 1.0) -> LinearBelief:
    """N(0, `sigma`²) on each of `num_features` weights."""
    count = number("num_features", num_features, int, at_least=1)
    sigma = jnp.asarray(number("sigma", sigma, above=0), jnp.float32)
    return LinearBelief(sigma * jnp.eye(count, dtype=jnp.float32))


def expected_gain(belief: LinearBelief, features: jax.Array) -> jax.Array:
    """What observing y at each row of `features` would teach, before y is known.

        E_y KL[belief after y ‖ belief] = ½ log(1 + φᵀ Σ φ)

    Args:
        belief: The belief, with covariance Σ.
        features: φ, [..., features].

    Returns:
        The gain in nats, [...].
    """
    _check_features(belief, features)
    # As a product, the row sum compiles to a faster kernel than `sum`.
    variance = _product(_product(features, belief.root) ** 2, jnp.ones_like(belief.root[0]))
    return 0.5 * jnp.log1p(variance)


def linear_update(
    belief: LinearBelief, features: jax.Array, mask: jax.Array | None = None
) -> LinearBelief:
    """The posterior after one observation at each row of `features` [..., features].

    A row where `mask` [...] is false teaches nothing, even if it holds NaN.
    """
    _check_features(belief, features)
    if mask is not None and jnp.shape(mask) != features.shape[:-1]:
        raise ValueError(f"mask must have shape {features.shape[:-1]}, got {jnp.shape(mask)}")
    root = belief.root
    rows = features.reshape(-1, len(root))
    kept = True if mask is None else jnp.reshape(mask, (-1, 1))
    if 2 * len(rows) >= len(root):
        # Masked after the product, so that the compiler can share it with the rows' gain.
        whitened = jnp.where(kept, _product(rows, root), 0)
        precision, _ = _with_noise(_product(whitened.T, whitened))
        divided = jax.lax.platform_dependent(
            precision, root.T, cpu=_divide_in_blocks, default=_divide
        )
        return LinearBelief(divided.T)
    rows = jnp.where(kept, rows, 0)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        root = _andrews_update(root, rows[start : start + _ROWS_AT_ONCE])
    return LinearBelief(root)


def _andrews_update(root: jax.Array, rows: jax.Array) -> jax.Array:
    """Andrews's square-root filter gives the same covariance from a factor of only rows × rows."""
    whitened = _product(rows, root)
    spread, noise = _with_noise(_product(whitened, whitened.T))
    factor = jnp.linalg.cholesky(spread)
    identity = jnp.eye(len(factor), dtype=factor.dtype)
    mixing = solve_triangular(factor + jnp.sqrt(noise) * identity, identity, lower=True)
    mixing = solve_triangular(factor, mixing, lower=True, trans="T")
    return root - _product(_product(root, whitened.T), _product(mixing, whitened))


def _with_noise(gram: jax.Array) -> tuple[jax.Array, jax.Array]:
    """gram + c I, and c, which is 1 unless rounding would swamp that."""
    noise = jnp.maximum(1, 4 * jnp.finfo(gram.dtype).eps * jnp.trace(gram))
    return gram + noise * jnp.eye(len(gram), dtype=gram.dtype), noise


def _divide(matrix: jax.Array, columns: jax.Array) -> jax.Array:
    """L⁻¹ `columns`, where L Lᵀ = `matrix`."""
    return solve_triangular(jnp.linalg.cholesky(matrix), columns, lower=True)


def _divide_in_blocks(matrix: jax.Array, columns: jax.Array) -> jax.Array:
    """`_divide`, by eliminating a few rows at a time."""
    count, padding = len(matrix), -len(matrix) % _BLOCK
    size, identity = count + padding, jnp.eye(_BLOCK, dtype=matrix.dtype)
    matrix = jax.scipy.linalg.block_diag(matrix, identity[:padding, :padding])
    both = jnp.hstack([matrix, jnp.pad(columns, ((0, padding), (0, 0)))])

    def eliminate(rest: jax.Array, start: jax.Array) -> tuple[jax.Array, jax.Array]:
        rows = jax.lax.dynamic_slice_in_dim(rest, start, _BLOCK)
        pivot = jax.lax.dynamic_slice_in_dim(rows, start, _BLOCK, axis=1)
        rows = _product(_divide(pivot, identity), rows)
        return rest - contract(rows[:, :size], rows, (0, 0), "highest"), rows[:, size:]

    _, solved = jax.lax.scan(eliminate, both, jnp.arange(0, size, _BLOCK))
    return solved.reshape(size, -1)[:count]


def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    # Well-known directions are thousands of times shorter than the others, and TF32 loses them.
    return jnp.matmul(a, b, precision="highest")


def _check_features(belief: LinearBelief, features: jax.Array) -> None:
    if jnp.shape(features)[-1:] != belief.root.shape[:1] or belief.root.ndim != 2:
        raise ValueError(
            f"features must have shape [..., {belief.root.shape[-1]}] for one belief, got "
            f"{jnp.shape(features)} and a root of shape {belief.root.shape}"
        )
