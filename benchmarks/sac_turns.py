"""One side of release.py: for each line read, it trains a little and prints its steps/s."""

import json
import sys
import time

import jax

import vime_jax as vj

# The first steps are slower, since the pool still grows fast.
FIRST_ITERATIONS, ITERATIONS = 2000, 400
NUM_ENVS = 16  # The default.

has_bonus, settings = json.loads(sys.argv[1])
bonus = vj.vime() if has_bonus else None
agent = vj.sac.Agent(*vj.envs.make("Pendulum-v1"), bonus=bonus, config=vj.sac.Config(**settings))
key = jax.random.key(1000)
# As `vime-jax train` compiles it, in both versions.
options = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else {}
run = jax.jit(agent.run, donate_argnums=1, compiler_options=options)
state, _ = jax.block_until_ready(run(key, jax.jit(agent.init)(key), FIRST_ITERATIONS))
print("ready", flush=True)
for _ in sys.stdin:
    started = time.perf_counter()
    state, _ = jax.block_until_ready(run(key, state, ITERATIONS))
    print(ITERATIONS * NUM_ENVS / (time.perf_counter() - started), flush=True)
