"""The sparse swing-up in other units."""

from gymnax.wrappers.purerl import GymnaxWrapper

import vime_jax as vj


class Swingup(GymnaxWrapper):
    def __init__(self, reward=1.0, observation=1.0):
        super().__init__(vj.envs.make("SparseCartPoleSwingup-v0")[0])
        self.reward_scale, self.observation_scale = reward, observation

    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return self.observation_scale * obs, state

    def step(self, key, state, action, params=None):
        obs, state, reward, *flags, info = self._env.step(key, state, action, params)
        final = {"final_observation": self.observation_scale * info["final_observation"]}
        return self.observation_scale * obs, state, self.reward_scale * reward, *flags, info | final
