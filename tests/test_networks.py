"""The deterministic networks, and the two operations that steer the compiler."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import KEY, Probe

import vime_jax as vj
from vime_jax import _kernels
from vime_jax._networks import MLP

AXES = list(itertools.product((0, 1), repeat=2))


def operands(rows, depth, columns, axes, batch=()):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(*batch, n, depth)).astype("f") for n in (rows, columns))
    return (x if axis else x.mT for x, axis in zip((a, b), axes, strict=True))


def value_and_gradients(shape, **options):
    x = jax.random.normal(jax.random.key(0), shape)
    params = MLP((12, 10), 2, output_scale=1.0).init(jax.random.key(1), x)

    def loss(params, x):
        return jnp.sin(MLP((12, 10), 2, **options).apply(params, x)).sum()

    return jax.jit(jax.value_and_grad(loss, (0, 1)))(params, x)


@pytest.mark.parametrize("shape", [(3,), (2, 7, 3), (2, 7, _kernels.WIDE + 1)])
def test_a_network_in_columns_has_the_plain_gradients(shape):
    plain = value_and_gradients(shape)
    chex.assert_trees_all_close(value_and_gradients(shape, in_columns=True), plain, atol=1e-5)


def test_a_rounded_product_is_that_of_the_rounded_operands_unless_it_is_narrow():
    def rounded(x):
        return x.astype(jnp.bfloat16).astype("f")

    a, b = operands(9, 10, 11, (1, 1))
    ours = _kernels.contract(a, b, (1, 1), _kernels.ROUNDED)
    assert ours.dtype == "float32" and np.abs(ours - a @ b.T).max() > 1e-3
    np.testing.assert_allclose(ours, rounded(a) @ rounded(b).T, rtol=2**-8)
    narrow = _kernels.contract(a[:2], b, (1, 1), _kernels.ROUNDED)
    np.testing.assert_allclose(narrow, a[:2] @ b.T, atol=1e-5)


@pytest.mark.parametrize("agent", [vj.sac, vj.ppo])
def test_bfloat16_reaches_an_agents_products_and_not_its_state(agent):
    def trace(bfloat16):
        built = agent.Agent(Probe(), config=agent.Config(hidden_sizes=(9, 9), bfloat16=bfloat16))
        state = jax.eval_shape(built.init, KEY)
        return state, jax.jit(lambda state: built.run(KEY, state, 1)).lower(state).as_text()

    (plain_state, plain), (state, rounded) = trace(False), trace(True)
    assert "bf16" in rounded and "bf16" not in plain and state == plain_state


@given(*[st.sampled_from([1, 3, 9])] * 3, st.sampled_from(AXES))
def test_an_accelerators_form_of_a_product_is_the_product(rows, depth, columns, axes):
    a, b = operands(rows, depth, columns, axes, batch=(2,))
    truth = [np.tensordot(*pair, axes) for pair in zip(a, b, strict=True)]
    ours = jax.jit(lambda a, b: _kernels._elsewhere(a, b, axes=axes, precision=None))(a, b)
    np.testing.assert_allclose(ours, truth, atol=1e-5)


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("shared", [0, 1])
def test_products_that_share_a_wide_operand_are_one_product_with_no_copy_of_it(axes, shared):
    pair = list(operands(2, _kernels.WIDE + 1, 4, axes, batch=(3, 5)))
    pair[shared] = pair[shared][:, 0]

    def nested(product):
        inner = jax.vmap(lambda a, b: product(a, b, axes), (0, None) if shared else (None, 0))
        return jax.jit(jax.vmap(inner))

    ours = nested(_kernels.contract)
    np.testing.assert_allclose(ours(*pair), nested(jnp.tensordot)(*pair), atol=1e-3)
    # Before lowering, since an accelerator's form of a narrow product has broadcasts of its own.
    assert "broadcast" not in str(ours.trace(*pair).jaxpr)


@pytest.mark.parametrize("axes", AXES)
def test_both_operations_differentiate_twice_and_batch_like_plain_ones(axes):
    a, b = operands(2, 3, 4, axes, batch=(5,))

    def derivatives(product, keep):
        def f(a, b):
            return jnp.sin(keep(product(a, b, axes)) * jnp.arange(4)).sum()

        return jax.jit(jax.vmap(jax.hessian(f, (0, 1)), (0, None)))(a, b[0])

    ours = derivatives(_kernels.contract, _kernels.computed_once)
    chex.assert_trees_all_close(ours, derivatives(jnp.tensordot, lambda x: x), atol=1e-4)
