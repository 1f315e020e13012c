"""SLURM's commands, through submitit where it has them. The rules are those of sbatch(1), squeue(1) and srun(1)."""

import math
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from schwinger.errors import InputError, SchwingerError
from schwinger.runner.advance import ChainTask
from schwinger.store.files import write_errors

LOGS = ".slurm"
DEFAULT_ARRAY_SIZE = 1001  # SLURM's own
MAX_REQUEUES = 10_000
WARNING_SECONDS = 120  # before the time limit; SLURM may send the signal up to a minute earlier still
MIN_MINUTES = 5

# With these, sbatch would not queue the tasks, or would not at once say which job they became.
_UNUSABLE = ("array", "help", "parsable", "quiet", "test-only", "usage", "version", "wait", "wrap")
# The tasks rely on these, so no variable may set them.
_OURS = ("array", "error", "no-requeue", "open-mode", "output", "signal", "time", "wait")
_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")


def minutes(text: str) -> int:
    """A time limit as sbatch reads it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,6}(?::[0-9]{1,2}){0,2})", text.strip())
    if not match:
        raise InputError(f"--time {text!r:.40}: write it as for sbatch: 90 (minutes), 12:00:00 or 2-00 (days-hours)")
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    total = math.ceil((int(match[1] or 0) * 86400 + sum(map(int.__mul__, parts, units))) / 60)
    if total < MIN_MINUTES:
        raise InputError(f"--time {text} is {total} min; a task needs {MIN_MINUTES} to start, sample and save")
    return total


def _variable(option: str) -> str:
    """The environment variable that would override this option of a batch script."""
    irregular = {"array": "array-inx", "mem": "mem-per-node", "switches": "req-switch", "time": "timelimit"}
    return "SBATCH_" + irregular.get(option, option).upper().replace("-", "_")


def _options(texts: list[str]) -> dict[str, str | bool]:
    """sbatch's long options, from `name=value` or `name`. Each becomes one line of the batch script."""
    options: dict[str, str | bool] = {}
    for text in texts:
        name, _, value = text.removeprefix("--").partition("=")
        name = name.replace("_", "-")
        if not re.fullmatch("[a-z][a-z-]+", name):
            raise InputError(f"--sbatch {text!r:.60}: write one of sbatch's long options, as NAME or NAME=VALUE")
        if not value.isprintable():
            raise InputError(f"--{name}: {value!r:.60} holds a line break or another control character")
        if any(option.startswith(name) for option in _UNUSABLE):  # sbatch takes abbreviations
            raise InputError(f"--sbatch {name} cannot be used: sbatch must queue the chains and then name their job")
        options[name] = value or True
    return options


class Slurm:
    """`further` are other sbatch options. What the user states beats the SBATCH_ variables, which fill in the rest."""

    def __init__(
        self, folder: Path, time: str | None, partition: str | None, account: str | None, further: list[str]
    ) -> None:
        named = {"partition": partition, "account": account}
        self._options = _options([f"{name}={value}" for name, value in named.items() if value] + further)
        limit = minutes(str(self._options.pop("time", time or os.environ.get(_variable("time"), "60"))))
        self._logs = folder.absolute() / LOGS
        if not str(self._logs).isprintable() or set(str(self._logs)) & set("%\\"):
            raise InputError(
                f"{str(folder.absolute())!r}: a batch script cannot name a folder with a %, a backslash, a line break "
                "or another control character; choose another --out"
            )
        try:
            import submitit
        except ImportError:
            raise SchwingerError("--slurm needs submitit: install this package with its `slurm` extra") from None
        if missing := [command for command in ("sbatch", "squeue", "srun") if not shutil.which(command)]:
            raise SchwingerError(f"--slurm needs {', '.join(missing)} on the PATH; run it on the cluster's login node")
        self._executor = submitit.SlurmExecutor(self._logs, max_num_timeout=MAX_REQUEUES)
        self._executor.update_parameters(
            job_name="schwinger",
            time=limit,
            cpus_per_task=1,
            signal_delay_s=WARNING_SECONDS,
            stderr_to_stdout=True,
            wckey=None,
            # Under a restricted --export, the job must still find SLURM, and srun must pass on what the script sets.
            setup=[f'export PATH="$PATH":{shlex.quote(os.path.dirname(str(shutil.which("srun"))))}'],
            srun_args=["--export=ALL"],
            additional_parameters={"requeue": True} | self._options,
        )

    def jobs(self) -> dict[str, bool]:
        listing = self._ask("squeue", "--noheader", "--all", "--array", "--format=%i %T")
        if listing.returncode:
            raise SchwingerError(f"squeue failed, so nothing was submitted: {listing.stderr.strip()}")
        return {words[0]: "COMPLETING" in words for line in listing.stdout.splitlines() if (words := line.split())}

    def array_size(self) -> int:
        """Where arrays are switched off, each chain is a job of its own."""
        limits = []
        with suppress(OSError):
            configuration = self._ask("scontrol", "show", "config").stdout
            limits = re.findall(r"\b(?:MaxArraySize|max_array_tasks) *= *([0-9]+)", configuration)
        return max(1, min(map(int, limits), default=DEFAULT_ARRAY_SIZE))

    def submit(self, work: Callable[[ChainTask], None], tasks: list[ChainTask], memory_bytes: int) -> list[str]:
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        is_stated = any(option in self._options or _variable(option) in os.environ for option in _MEMORY)
        memory = None if is_stated else f"{math.ceil(memory_bytes / 2**20)}M"
        self._executor.update_parameters(mem=memory, array_parallelism=len(tasks))
        try:
            with write_errors(self._logs), self._environment():
                return [job.job_id for job in self._executor.map_array(work, tasks)]
        except (FailedJobError, FailedSubmissionError) as error:
            raise SchwingerError(f"SLURM refused the job: {str(error).strip()}") from None

    def _ask(self, *command: str) -> subprocess.CompletedProcess[str]:
        with self._environment():
            return subprocess.run(command, capture_output=True, text=True)

    @contextmanager
    def _environment(self) -> Iterator[None]:
        """Without the variables that would override our options or filter the queue. submitit takes no `env`."""
        before = dict(os.environ)
        options = {*_OURS, *self._options, *(_MEMORY if self._options.keys() & set(_MEMORY) else ())}
        # Submitted from within a job, the tasks would inherit that job's processors and memory.
        prefixes = ("SQUEUE_", "SLURM_") if "SLURM_JOB_ID" in before else ("SQUEUE_",)
        unwanted = {*map(_variable, options), *(name for name in before if name.startswith(prefixes))}
        for name in unwanted - {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS"}:
            os.environ.pop(name, None)
        if clusters := self._options.get("clusters", before.get("SBATCH_CLUSTERS")):
            os.environ["SLURM_CLUSTERS"] = str(clusters)  # so that squeue and scontrol look where sbatch submits
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)
