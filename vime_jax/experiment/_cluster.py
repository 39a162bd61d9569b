"""Joining the other processes of an experiment."""

import jax

from vime_jax.config._clusters import ClusterConfig


def join(config: ClusterConfig) -> None:
    """Connect to the other processes, if there are any. Nothing may have used a device yet."""
    if config.local_device_ids is not None and not (config.detect or config.coordinator):
        raise ValueError("cluster.local_device_ids needs cluster.detect or cluster.coordinator")
    if (config.detect or config.coordinator) and not jax.distributed.is_initialized():
        # That service would swallow a SIGTERM that comes before the training loop listens for one.
        jax.config.update("jax_enable_preemption_service", False)
        jax.distributed.initialize(
            config.coordinator,
            config.processes,
            config.process_id,
            config.local_device_ids,
            cluster_detection_method=None if config.detect else "deactivate",
            # JAX would listen on every interface, also when the address is loopback.
            coordinator_bind_address=None if config.detect else config.coordinator,
        )
