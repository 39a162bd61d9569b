"""The settings that spread an experiment over hosts, or a study over jobs."""

import dataclasses

from vime_jax._settings import setting, validate


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClusterConfig:
    detect: bool = setting(
        False,
        "Join the other processes of a SLURM job, a TPU slice, or mpirun of Open MPI 4.",
    )
    coordinator: str | None = setting(None, "HOST:PORT where the first process listens.")
    processes: int | None = setting(None, "Processes in all.", at_least=1)
    process_id: int | None = setting(None, "This process's number, from 0.", at_least=0)
    local_device_ids: tuple[int, ...] | None = setting(
        None,
        "This process's GPUs, where several share a machine. Auto: all, or one with detect.",
        at_least=0,
    )

    def __post_init__(self) -> None:
        validate(self)
        given = [value is not None for value in (self.coordinator, self.processes, self.process_id)]
        if not self.detect and any(given) and not all(given):
            raise ValueError(
                "give cluster.coordinator, cluster.processes and cluster.process_id together, "
                "or set cluster.detect"
            )
        if self.coordinator is not None and not self.coordinator.rpartition(":")[2].isdigit():
            raise ValueError(f"cluster.coordinator must be HOST:PORT, got {self.coordinator!r}")
        if self.processes is not None and (self.process_id or 0) >= self.processes:
            raise ValueError(f"cluster.process_id must be below {self.processes}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SlurmConfig:
    partition: str | None = setting(None, "Where the jobs run. Auto: the cluster's choice.")
    account: str | None = setting(None, "Who pays for them. Auto: the cluster's choice.")
    minutes: int = setting(60, "A job's time limit, at which it is queued again.", at_least=1)
    gpus: int = setting(1, "For each job.", at_least=0)
    cpus: int = setting(4, "For each job.", at_least=1)
    gigabytes: int = setting(16, "Of memory for each job.", at_least=1)
    parallel: int = setting(256, "The most jobs at once.", at_least=1)
    wait: bool = setting(True, "Stay until the jobs have ended. They go on if you leave.")

    def __post_init__(self) -> None:
        validate(self)
