"""The scale at which PPO's networks see a wide observation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from hypothesis import given
from hypothesis import strategies as st
from probes import Probe, train

import vime_jax as vj
from vime_jax._moments import Moments
from vime_jax.agents.ppo._scaling import for_width


def seen(rows):
    """The rows as the networks get them, once the moments have had them in four batches."""
    moments = Moments.empty(rows.shape[1])
    for batch in np.split(np.float32(rows), 4):
        moments = moments.add(batch, np.ones(len(batch), bool))
    return for_width(moments).standardize(np.float32(rows), limit=10)


@given(seed=st.integers(0, 99), size=st.sampled_from([0.01, 3.0, 500.0]))
def test_wide_flags_are_centred_and_other_numbers_standardised_and_all_shrunk(seed, size):
    chance = np.random.default_rng(seed)
    # From flags that are never set to ones that always are.
    flags = chance.random((200, 4000)) < np.linspace(0, 1, 4000)
    numbers = size * chance.normal(-1, 1, (200, 96))
    expected = [flags - flags.mean(axis=0), (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)]
    np.testing.assert_allclose(
        seen(np.hstack([flags, numbers])), np.hstack(expected) / 2, atol=1e-4
    )


def test_up_to_1024_features_flags_are_standardised_too():
    flags = np.random.default_rng(0).random((200, 1024)) < 0.2
    np.testing.assert_allclose(np.std(seen(flags), axis=0), 1, rtol=1e-4)


def test_acting_learning_and_the_exported_policy_see_the_same_features():
    def observe(x):
        return jnp.append(jnp.arange(2000) % 5 == x, x)

    env = Probe(move=lambda state, action: state.x + 1, observe=observe, space=spaces.Discrete(3))
    still = {"learning_rate": 0, "policy_rate": 1, "eval_sampled": False}
    config = vj.ppo.Config(hidden_sizes=(16,), rollout_length=10, minibatches=1, epochs=1, **still)
    agent = vj.ppo.Agent(env, num_envs=4, config=config)
    state, metrics = train(agent, 120)
    assert metrics.diagnostics["kl"] == pytest.approx(0, abs=1e-9)

    obs = np.float32(jax.vmap(observe)(jnp.arange(5.0)))
    unit = np.append(np.ones(2000), np.arange(5).std()) * np.sqrt(2001 / 1024)
    actor = jax.tree.map(lambda leaf: leaf[0], state.learner.each.params.actor)
    logits = agent._learner.actor.apply(actor, np.float32((obs - obs.mean(axis=0)) / unit))
    policy = agent.policy(state)
    np.testing.assert_allclose(policy._moments.std, unit, rtol=1e-4)
    np.testing.assert_array_equal(jax.vmap(policy)(obs), logits.argmax(axis=-1))
