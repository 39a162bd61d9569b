"""Finite-horizon inference against the enumeration of every trajectory."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import all_finite, random_mdp

from vime_jax import tabular

KEY, S, A, T = jax.random.key(0), 3, 2, 3
SEEDS, TEMPERATURES = st.integers(0, 2**16), st.floats(0.3, 3)


def close(actual, expected, atol=2e-5):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=atol)


def trajectories(mdp, alpha, prior, initial, steps):
    """Every (states, actions), with its weight p(τ) exp(Σ r / α)."""
    for states in itertools.product(range(S), repeat=steps):
        for actions in itertools.product(range(A), repeat=steps):
            weight = initial[states[0]]
            for t, (s, a) in enumerate(zip(states, actions, strict=True)):
                weight *= (1 if prior is None else prior[s, a]) * np.exp(mdp.reward[s, a] / alpha)
                weight *= mdp.transition[s, a, states[t + 1]] if t + 1 < steps else 1
            yield states, actions, weight


def visitation(mdp, alpha, prior, initial, steps):
    total = np.zeros((steps, S, A))
    for states, actions, weight in trajectories(mdp, alpha, prior, initial, steps):
        total[np.arange(steps), states, actions] += weight
    return total


def as_successors(mdp):
    states = np.broadcast_to(np.arange(S)[::-1], (S, A, S))
    return mdp._replace(transition=tabular.Successors(states, mdp.transition[..., ::-1]))


@given(SEEDS, TEMPERATURES, st.booleans(), st.booleans())
def test_messages_policy_marginals_and_evidence_equal_enumeration(seed, alpha, has_prior, sparse):
    mdp = random_mdp(seed, S, A)
    prior = np.random.default_rng(seed).dirichlet(np.ones(A), S) if has_prior else None
    arguments = (as_successors(mdp) if sparse else mdp, T, alpha)

    solution = tabular.backward(*arguments, "exact", prior)
    forward = tabular.forward(*arguments, prior)
    for t in range(T):
        beta = visitation(mdp, alpha, prior, np.ones(S), T - t)[0]
        close(solution.q[t], alpha * np.log(beta))
        close(solution.v[t], alpha * np.log(beta.sum(1)))
        close(solution.policy[t], beta / beta.sum(1, keepdims=True))
        arrived = mdp.initial
        if t:
            before = visitation(mdp, alpha, prior, mdp.initial, t)[-1]
            arrived = np.einsum("sa,san->n", before, mdp.transition)
        close(forward[t], arrived / arrived.sum())

    joint = visitation(mdp, alpha, prior, mdp.initial, T)
    evidence = joint[0].sum()
    close(tabular.log_evidence(*arguments, prior), np.log(evidence))
    close(tabular.posterior_visitation(*arguments, prior), joint / evidence)
    close(tabular.posterior_marginals(*arguments, prior), joint.sum(2) / evidence)


@given(SEEDS, TEMPERATURES)
def test_the_variational_value_is_its_policys_expected_reward_plus_entropy(seed, alpha):
    mdp = random_mdp(seed, S, A)
    solution = tabular.backward(mdp, T, alpha)
    policy, value, states_at = np.float64(solution.policy), 0.0, np.zeros((T, S))
    for states, actions, weight in trajectories(mdp, np.inf, None, mdp.initial, T):
        chosen = policy[np.arange(T), states, actions]
        chance = weight * chosen.prod()
        value += chance * (mdp.reward[states, actions] - alpha * np.log(chosen)).sum()
        states_at[np.arange(T), states] += chance
    close(mdp.initial @ solution.v[0], value)
    close(tabular.occupancy(mdp, solution.policy), states_at)


@given(SEEDS, TEMPERATURES)
def test_the_backups_agree_under_deterministic_dynamics(seed, alpha):
    mdp = random_mdp(seed, S, A)
    mdp = mdp._replace(transition=np.eye(S)[mdp.transition.argmax(-1)])
    close(*(tabular.backward(mdp, T, alpha, backup).q for backup in ("exact", "variational")))


def test_only_the_exact_backup_takes_the_bad_lottery():
    exact, variational = (
        tabular.backward(tabular.lottery(), 2, 0.2, backup).policy[0, 0, 1]
        for backup in ("exact", "variational")
    )
    assert exact > 0.99 and variational < 0.02


@given(SEEDS)
def test_a_vanishing_temperature_gives_value_iteration(seed):
    mdp, v = random_mdp(seed, S, A), np.zeros(S)
    for _ in range(T):
        v = (mdp.reward + mdp.transition @ v).max(axis=1)
    close(tabular.backward(mdp, T, 1e-6).v[0], v)


def test_the_evidences_gradient_is_the_posterior_visitation_over_alpha():
    mdp, alphas = random_mdp(0, S, A), jnp.array([0.5, 2.0])
    gradient = jax.grad(lambda r, alpha: tabular.log_evidence(mdp._replace(reward=r), T, alpha))
    gradients = jax.jit(jax.vmap(gradient, (None, 0)))(mdp.reward, alphas)
    for got, alpha in zip(gradients, alphas.tolist(), strict=True):
        joint = visitation(mdp, alpha, None, mdp.initial, T)
        close(got, joint.sum(0) / joint[0].sum() / alpha)


@pytest.mark.parametrize("form", [lambda mdp: mdp, as_successors], ids=["dense", "sparse"])
def test_sampled_trajectories_follow_the_posterior(form):
    mdp, count = random_mdp(1, S, A), 40_000
    states, actions = tabular.sample_posterior(KEY, form(mdp), T, 0.7, count=count)
    weights = np.array([weight for *_, weight in trajectories(mdp, 0.7, None, mdp.initial, T)])
    index = np.ravel_multi_index(np.hstack([states, actions]).T, (S,) * T + (A,) * T)
    expected, seen = count * weights / weights.sum(), np.bincount(index, minlength=len(weights))
    assert np.all(np.abs(seen - expected) <= 5 * np.sqrt(expected))


@pytest.mark.parametrize("sparse", [False, True])
def test_values_and_gradients_are_finite_at_the_extremes(sparse):
    mdp = tabular.gridworld("S.#\n.XG\n##.", 0.1, rewards={"G": 1000, "X": -1000}, sparse=sparse)
    mdp = mdp._replace(reward=mdp.reward.at[0, 1].set(-jnp.inf))

    def total(mdp, alpha):
        parts = [tabular.backward(mdp, 1000, alpha, backup) for backup in ("exact", "variational")]
        values = [solution[1:] for solution in parts] + [
            function(mdp, 1000, alpha)
            for function in (tabular.log_evidence, tabular.forward, tabular.posterior_marginals)
        ]
        return sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(values)), values

    differentiate = jax.grad(total, (0, 1), has_aux=True, allow_int=True)
    grads, values = jax.jit(differentiate)(mdp, 1e-3)
    assert all_finite([g for g in jax.tree.leaves(grads) if g.dtype != jax.dtypes.float0])
    assert all_finite(values) and not values[0][1][:, 0, 1].any()
    close(values[-1].sum(axis=1), 1, atol=1e-3)


MDP = random_mdp(0, S, A)


@pytest.mark.parametrize(
    ("mdp", "options", "message"),
    [
        (MDP._replace(transition=0.9 * MDP.transition), {}, r"transition\[0, 0\] must sum to 1"),
        (MDP._replace(initial=np.array([2.0, -1, 0])), {}, r"initial\[1\] is -1"),
        (MDP._replace(reward=np.zeros((S, 5))), {}, r"must have shape \(3, 5, 3\)"),
        (MDP._replace(reward=np.full((S, A), -np.inf)), {}, "every action of state 0"),
        (MDP, {"temperature": 0}, "temperature must be above 0"),
        (MDP, {"backup": "exakt"}, "did you mean exact"),
        (MDP, {"action_prior": np.ones((S, A))}, r"action_prior\[0\] must sum to 1"),
    ],
)
def test_a_mistake_is_named(mdp, options, message):
    with pytest.raises(ValueError, match=message):
        tabular.backward(mdp, T, **options)
