"""What the compiler makes of a vector step of 1,024 default runs for an H100, without one.

    make launches   # installs JAX's CUDA plug-in and ptxas in an environment of their own

These are the compiler's counts of kernel launches and of the bytes that they write, not timings.
Exits with status 1 if a target is missed.
"""

import importlib.resources
import json
import os
import sys
from pathlib import Path

import hlo
import jax
import numpy as np
from jax.experimental import topologies

import vime_jax as vj

RUNS, BONUS_INTERVAL = 1024, 8
MOST_LAUNCHES, MOST_GIGABYTES = 180, 2.5
RESULT = Path(__file__).parent / "results" / "launches.json"
H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 shared_memory_per_block: 49152
  shared_memory_per_core: 233472 threads_per_core_limit: 2048 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 84929347584 shared_memory_per_block_optin: 232448
  cuda_compute_capability { major: 9 } registers_per_core_limit: 65536
  registers_per_block_limit: 65536
}
platform_name: "CUDA" dnn_version_info { major: 9 minor: 12 } runtime_version { major: 13 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""


def absent_h100():
    """A device to compile for. Autotuning and Triton's products would need the real one."""
    ptxas = importlib.resources.files("nvidia") / "cu13" / "bin"
    os.environ["PATH"] = f"{ptxas}{os.pathsep}{os.environ['PATH']}"
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_gpu_enable_triton_gemm=false --xla_gpu_autotune_level=0"
    jax.devices()  # Loads the plug-in.
    topology = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(topology.devices[0])


def compiled_text(device, **settings):
    env, params = vj.envs.make("MountainCarContinuous-v0")
    agent = vj.sac.Agent(env, params, bonus=vj.vime(), config=vj.sac.Config(**settings))
    keys = jax.eval_shape(lambda: jax.random.split(jax.random.key(0), RUNS))
    shapes = (keys, jax.eval_shape(jax.vmap(agent.init), keys), jax.ShapeDtypeStruct((), "int32"))
    placed = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=device), shapes)
    run = jax.jit(jax.vmap(agent.run, (0, 0, None)), donate_argnums=1)
    return run.lower(*placed).compile().as_text()


def count(text):
    """Launches and gigabytes. Branches are left out, but for the longest: the bonus's update."""
    computations = hlo.parse(text)
    every_step, branches = hlo.longest(computations, hlo.launches(computations, "ENTRY")[1])
    update, _ = hlo.longest(computations, branches)
    every_step, update = (np.array(hlo.totals(computations, x)) for x in (every_step, update))
    mean = every_step + update / BONUS_INTERVAL
    counts = {"every step": every_step, "the bonus's update": update, "mean of a step": mean}
    return {name: values.round(2).tolist() for name, values in counts.items()}


def main():
    device = absent_h100()
    cases = {"default": {}, "bfloat16": {"bfloat16": True}}
    results = {name: count(compiled_text(device, **settings)) for name, settings in cases.items()}
    for case, counts in results.items():
        for name, (launches, gigabytes) in counts.items():
            print(f"{case}, {name}: {launches:.0f} launches, {gigabytes} GB written")
    content = json.dumps({"jax": jax.__version__} | results)
    RESULT.write_text(f"{content}\n", encoding="utf-8")
    launches, gigabytes = results["default"]["mean of a step"]
    return int(launches > MOST_LAUNCHES or gigabytes > MOST_GIGABYTES)


if __name__ == "__main__":
    sys.exit(main())
