"""n-step targets against a plain loop over each window."""

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vime_jax.agents.sac._state import Step
from vime_jax.agents.sac._windows import n_step_targets

ROWS, ALPHA, GAMMA = 32, 0.3, 0.9


def by_hand(step, is_own):
    total, weight = 0.0, 1.0
    for k in range(len(step.reward)):
        total += weight * (step.reward[k] + (ALPHA * step.entropy[k] if k else 0))
        weight *= GAMMA
        is_last = k + 1 == len(step.reward)
        if is_last or not is_own or step.ended[k] or not step.valid[k + 1]:
            return total, step.next_obs[k], 0.0 if step.terminated[k] else weight


@given(st.integers(0, 2**16), st.sampled_from([1, 2, 5]))
def test_a_window_stops_at_an_ending_an_invalid_step_or_another_policy(seed, length):
    rng = np.random.default_rng(seed)
    reward, entropy, next_obs = rng.normal(size=(3, ROWS, length)).astype("f")
    terminated, truncated, invalid = rng.random((3, ROWS, length)) < 0.15
    ended, is_own = terminated | truncated, rng.random(ROWS) < 0.7
    steps = Step(None, None, entropy, reward, next_obs, terminated, ended, None, ~invalid)
    got = jax.jit(n_step_targets)(steps, reward, ALPHA, GAMMA, is_own)
    rows = [jax.tree.map(lambda leaf, row=row: leaf[row], steps) for row in range(ROWS)]
    np.testing.assert_allclose(np.transpose(got), list(map(by_hand, rows, is_own)), atol=1e-5)
