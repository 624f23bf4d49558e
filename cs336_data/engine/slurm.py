"""The Slurm executor.

submitit writes and submits the jobs. Whether one has ended comes from `squeue`, which needs no accounting database,
and whether a task is done comes from its folder.
"""

import faulthandler
import io
import math
import os
import pickle
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, redirect_stderr, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import submitit
import tenacity
from submitit.core.utils import DelayedSubmission, FailedJobError, temporary_save_path

from cs336_data.core.errors import DataError, UsageError
from cs336_data.engine.keys import key_of
from cs336_data.engine.pool import Pool
from cs336_data.engine.retries import Outcome, Retries, final
from cs336_data.engine.shared_disk import ON_NODE, await_inputs, await_result, once_visible, refresh, require_driver
from cs336_data.engine.tasks import Crashed, Task

ENDED = {
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "DEADLINE",
}
# Reasons of a waiting job that last until a person acts. Limits on a user or a group lift as other jobs end.
NEVER_STARTS = re.compile(
    r"Partition(Config|TimeLimit|NodeLimit)|BadConstraints|MaxMemPerLimit|QOSMin|Max\w+Per(Job|Node)"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|DependencyNeverSatisfied|ReservationDeleted"
)
HELD_AFTER_FAILURE = re.compile(r"failed.requeued.held|JobHoldMaxRequeue|special.exit.state")
# What sbatch says when the user has too many jobs, and when the controller is busy or away.
NO_ROOM = re.compile(r"(Max|Grp)SubmitJob")
NO_ANSWER = re.compile(
    r"timed out|Unable to contact|Zero Bytes|standby mode|temporarily|record, try again|Communication \w+ failure"
    r"|Connection re(fused|set)|Unexpected message received",
    re.IGNORECASE,
)
ADVICE = {"TIMEOUT": " (raise --slurm-minutes)", "OUT_OF_MEMORY": " (raise --slurm-memory)"}
STARTED = "cs336-data: starting tasks"
# Routine lines, and the frames of a crash's stack that lie outside the task.
NOISE = re.compile(rf"^submitit INFO.*|^{STARTED}|^.* in attempt\n(  .*\n)*|^Extension modules:.*", re.MULTILINE)
LOG_LINES = 20
LONGEST_PAUSE, LONGEST_OUTAGE = 15, 600  # Seconds: between looks at the queue, and of a controller that is silent.
FIRST_MINUTE, SHORTEST_PAUSE = 60, 10  # Only a short run may look at the queue often: all users share the controller.


class _TryAgain(DataError):
    """A refusal by Slurm that may pass."""


def _announce_wait(attempts: tenacity.RetryCallState) -> None:
    if attempts.attempt_number == 1 and attempts.outcome:
        print(f"{attempts.outcome.exception()}. Trying again for {LONGEST_OUTAGE // 60} minutes", file=sys.stderr)


_patiently = tenacity.retry(
    retry=tenacity.retry_if_exception_type(_TryAgain),
    wait=tenacity.wait_exponential(max=LONGEST_PAUSE),
    stop=lambda attempts: (attempts.seconds_since_start or 0) > LONGEST_OUTAGE,
    before_sleep=_announce_wait,
    reraise=True,
)


@dataclass(kw_only=True)
class Slurm:
    """Runs tasks as Slurm jobs. No setting here changes a result. The run's folders must be on a shared file system."""

    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    minutes: int = 30
    """The time limit of a job."""
    cpus: int = 1
    """CPUs, and so worker processes, of a job."""
    memory: str | None = None
    """Memory of a job, such as "4G". The default is 2G for each CPU."""
    jobs: int = 16
    """Jobs waiting or running at any one time."""
    tasks_per_job: int = 20
    """The most tasks of a job. A stage with few tasks spreads them over all `jobs`."""
    local_tasks: int = 1
    """After filtering, a round of at most this many tasks runs on this machine, and does not wait in the queue."""

    _queued: dict[str, tuple[submitit.Job[Any], list[Task]]] = field(default_factory=dict, init=False, repr=False)
    _here: Pool = field(default_factory=lambda: Pool(1), init=False, repr=False)
    _name: str = field(default="", init=False, repr=False)
    _unanswered: str = field(default="", init=False, repr=False)  # The comment of a submission that may have arrived.
    _began: float = field(default_factory=time.monotonic, init=False, repr=False, compare=False)
    _last_look: float = field(default=-math.inf, init=False, repr=False)

    def __post_init__(self) -> None:
        require_driver()
        for setting in ("minutes", "cpus", "jobs", "tasks_per_job"):
            if getattr(self, setting) < 1:
                raise UsageError(f"Slurm's {setting} must be at least 1")
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise UsageError("Slurm's commands (sbatch, srun) are not on the PATH. Start the run on the cluster")

    def run(self, stage: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Crashed | None]]:
        if not tasks or (len(tasks) <= self.local_tasks and not tasks[0].may_crash):
            yield from self._here.run(stage, tasks)
            return
        if not self._name:
            self._connect(tasks[0].logs)
        size = min(self.tasks_per_job, max(self.cpus, math.ceil(len(tasks) / self.jobs)))
        waiting = deque(list(tasks[start : start + size]) for start in range(0, len(tasks), size))
        retries = Retries(many_machines=True)
        while waiting or self._queued:
            while count := min(len(waiting), self.jobs - len(self._queued), self._array_limit):
                if not (jobs := self._submit(list(islice(waiting, count)))):
                    break
                self._queued |= {job.job_id: (job, waiting.popleft()) for job in jobs}
            for job_id, state in self._wait().items():
                job, group = self._queued.pop(job_id)
                for task, outcome in _outcomes(job, group, state):
                    if retries.again(task, outcome, preempted=state == "PREEMPTED"):
                        waiting.appendleft([task])  # Alone, so that no task is blamed for its neighbour.
                    else:
                        yield task, final(outcome)

    def _connect(self, logs: Path) -> None:
        site = _patiently(_ask)("scontrol", "show", "config")
        limits = re.findall(r"(?:MaxArraySize *= *|max_array_tasks=)(\d+)", site)
        self._array_limit = max(1, min(map(int, limits), default=1))
        self._name = f"cs336-data-{key_of(str(logs.resolve()))[:12]}"
        self._cancel()  # We hold the folder's lock, so any job of this name is left from a run that was killed.
        folder = logs / "slurm" / os.urandom(6).hex()
        self._submitter = submitit.SlurmExecutor(folder, max_pickle_size_gb=math.inf)
        self._submitter.update_parameters(
            job_name=self._name,
            account=self.account,
            partition=self.partition,
            qos=self.qos,
            time=self.minutes,
            cpus_per_task=self.cpus,
            mem=self.memory or f"{2 * self.cpus}G",
            array_parallelism=self.jobs,
            setup=[f"export PYTHONPATH={shlex.quote(os.pathsep.join(sys.path))}"],  # For a user's own filter.
            signal_delay_s=0,
            stderr_to_stdout=True,
            use_srun=False,
            wckey=None,
            # Slurm would hold a job of a lost node for two minutes, and then run it again beside our own retry.
            additional_parameters={"no-requeue": True},
        )

    @_patiently
    def _submit(self, groups: list[list[Task]]) -> list[submitit.Job[Any]]:
        """Jobs for as many of the first groups as the site takes. None, if one of our jobs must end first."""
        if self._unanswered and (jobs := self._adopt(groups)):
            return jobs
        while True:
            comment = os.urandom(8).hex()
            self._submitter.update_parameters(comment=comment)
            try:
                with redirect_stderr(io.StringIO()):  # submitit prints every refusal.
                    return self._submitter.map_array(_run_job, groups, [self.cpus] * len(groups))
            except FailedJobError as error:
                refusal = f"Slurm refused a job: {' '.join(str(error).split())}"
            if NO_ANSWER.search(refusal):
                self._unanswered = comment
                raise _TryAgain(refusal)
            if not NO_ROOM.search(refusal):
                raise DataError(refusal)
            if groups := groups[: len(groups) // 2]:  # Each job of an array counts towards the limit.
                continue
            if not self._queued:
                raise _TryAgain(refusal)
            return []

    def _adopt(self, groups: list[list[Task]]) -> list[submitit.Job[Any]]:
        """The jobs that Slurm took although sbatch got no answer. They wait for the file that holds their tasks."""
        ids = [job_id for job_id, _, comment, _ in self._list_jobs() if comment == self._unanswered]
        self._unanswered = ""
        jobs: list[submitit.Job[Any]] = [submitit.SlurmJob(self._submitter.folder, job_id) for job_id in ids]
        for job, group in zip(jobs, groups, strict=False):
            with temporary_save_path(job.paths.submitted_pickle) as temporary:
                DelayedSubmission(_run_job, group, self.cpus).dump(temporary)
        return jobs

    def _wait(self) -> dict[str, str]:
        """The last state of each job that has ended, once there is one."""
        start = time.monotonic()
        while True:
            time.sleep(min(0.25 + (time.monotonic() - start) / 10, LONGEST_PAUSE))
            states = dict.fromkeys(self._queued, "")  # Slurm forgets a job some minutes after its end.
            for job_id, state, _, reason in self._list_jobs():
                if job_id not in states:
                    continue
                states[job_id] = state
                if state == "PENDING" and NEVER_STARTS.search(reason):
                    raise DataError(f"Slurm will never start job {job_id}: {reason}. Change the Slurm settings")
                if state in ("PENDING", "SPECIAL_EXIT") and HELD_AFTER_FAILURE.search(reason):
                    advice = "A node may be faulty. The same command continues the run"
                    raise DataError(f"Slurm holds job {job_id} after a failure: {reason}. {advice}")
            if ended := {job_id: state for job_id, state in states.items() if not state or state in ENDED}:
                return ended

    @_patiently
    def _list_jobs(self) -> list[list[str]]:
        """The id, state, comment and reason of each job of this run."""
        if time.monotonic() - self._began > FIRST_MINUTE:
            time.sleep(max(0, self._last_look + SHORTEST_PAUSE - time.monotonic()))
        try:
            options = "--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%k|%r"
            return [line.split("|", 3) for line in _ask("squeue", *self._ours(), *options).splitlines()]
        finally:
            self._last_look = time.monotonic()

    def _ours(self) -> tuple[str, str]:
        return f"--user={os.getuid()}", f"--name={self._name}"

    def _cancel(self) -> None:
        """By name, which also finds a job whose submission was interrupted."""
        with suppress(DataError):
            _ask("scancel", *self._ours())

    def close(self) -> None:
        self._here.close()
        if self._name:
            self._cancel()
        self._name, self._unanswered, self._queued = "", "", {}


def _ask(*command: str) -> str:
    # Such variables are a user's default filters, and would hide our jobs.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    answer = subprocess.run(command, capture_output=True, text=True, env=environment, start_new_session=True)
    if answer.returncode:
        said = (answer.stderr or answer.stdout).strip()
        # Once jobs are queued, giving up costs their work, so any failure of squeue is worth another try.
        passing = command[0] == "squeue" or NO_ANSWER.search(said)
        raise (_TryAgain if passing else DataError)(f"{command[0]} failed: {said}")
    return answer.stdout


def _outcomes(job: submitit.Job[Any], tasks: list[Task], state: str) -> Iterator[tuple[Task, Outcome]]:
    """What became of each task of a job that has ended."""
    refresh([tasks[0].folder.parent, job.paths.folder])
    if last_written := {"COMPLETED": job.paths.result_pickle, "FAILED": job.paths.stdout}.get(state):
        once_visible(last_written.exists, [job.paths.folder])
    log = job.paths.stdout.read_text(errors="replace") if job.paths.stdout.exists() else ""
    lines = [line for line in NOISE.sub("", log).splitlines() if line.strip()]
    shown = "".join(f"\n    {line[:300]}" for line in lines[-LOG_LINES:])
    shown = f". The log of job {job.job_id} ends:{shown}" if shown else ""
    ending = f"its job ended as {state or 'unknown'}{ADVICE.get(state, '')}"
    status, reported = "", {}
    with suppress(FileNotFoundError):
        status, reported = pickle.loads(job.paths.result_pickle.read_bytes())
    for task in tasks:
        outcome = reported.get(task.folder) if status == "success" else None
        if status == "success" and outcome is None:
            await_result(task)
        if task.is_done():
            yield task, None
        elif isinstance(outcome, DataError | OSError):
            yield task, outcome
        elif STARTED in log:
            yield task, Crashed(f"{outcome.cause if outcome else ending}{shown}")
        else:  # No input is to blame, and every other job would fare the same.
            hint = f"The nodes must be able to run {sys.executable} and write to {job.paths.folder}"
            yield task, OSError(f"a task could not start: {ending}. {hint}{shown}")


def _run_job(tasks: list[Task], cpus: int) -> dict[Path, Outcome]:
    """On a node. The tasks run in workers, so that one that crashes does not end the job."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit would outlast scancel.
    signal.signal(signal.SIGCONT, signal.SIG_DFL)
    faulthandler.enable(all_threads=False)
    os.environ[ON_NODE] = "1"
    print(STARTED, flush=True)
    outcomes: dict[Path, Outcome] = {}
    with closing(Pool(cpus, attempts=1)) as pool:
        try:
            for task in tasks:
                await_inputs(task)
            for task, crash in pool.run("", tasks):
                outcomes[task.folder] = crash
        except (DataError, OSError) as error:
            return {task.folder: outcomes.get(task.folder, error) for task in tasks}
    return outcomes
