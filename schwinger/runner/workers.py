"""Tasks in worker processes that can report as they go, save when asked to stop, and never outlive their parent.

Workers are fresh interpreters that get their work through cloudpickle. They do not import the user's script, so it
needs no `__main__` guard, and functions defined in it or in a notebook still arrive.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from schwinger.errors import InputError, SchwingerError
from schwinger.runner.garbage import collect_garbage_seldom
from schwinger.runner.stopping import GRACE_SECONDS, Stopped, StopRequest, stop_requests

Report = Callable[[Any], None]
Work = Callable[[Any, Report, StopRequest], Any]

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_PR_SET_PDEATHSIG = 1


def process_count(jobs: int | None) -> int:
    """By default, the cores that this process may use."""
    if jobs is None:
        from joblib import cpu_count  # heeds affinity and container quotas

        allotted = os.environ.get("SLURM_CPUS_PER_TASK", "")  # not every cluster enforces it
        return min(cpu_count(), int(allotted) or 1) if allotted.isdecimal() else cpu_count()
    if jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")
    return jobs


def one_thread() -> threadpool_limits:
    """BLAS rounds differently with more threads, and results must not depend on where a task runs."""
    import scipy.linalg  # noqa: F401  (the limit only reaches libraries that are loaded)

    return threadpool_limits(1)


def run_tasks(
    work: Work,
    tasks: Sequence[Any],
    jobs: int,
    report: Report,
    stop: StopRequest,
    always_apart: bool = False,
    meanwhile: Callable[[], object] | None = None,
) -> Generator[tuple[int, Any], None, None]:
    """(index, work(task, report, stop)) for each task as it ends.

    One job, or one task, runs in this process unless `always_apart`. Here a signal waits until compiled code returns.
    If there are workers, this process calls `meanwhile` once while they start.
    """
    if always_apart or min(jobs, len(tasks)) > 1:
        yield from _in_workers(work, tasks, min(jobs, len(tasks)), report, stop, meanwhile)
    elif tasks:
        with one_thread():
            for index, task in enumerate(tasks):
                stop.check()
                yield index, work(task, report, stop)


def map_tasks(work: Callable[[Any], Any], tasks: Sequence[Any], jobs: int) -> Generator[tuple[int, Any], None, None]:
    """`run_tasks` for work that has nothing to report or save."""
    return run_tasks(lambda task, _report, _stop: work(task), tasks, jobs, print, StopRequest())


class UnsendableError(InputError):
    """The work holds something that cannot be copied to another process."""


def _in_workers(
    work: Work,
    tasks: Sequence[Any],
    count: int,
    report: Report,
    stop: StopRequest,
    meanwhile: Callable[[], object] | None,
) -> Generator[tuple[int, Any], None, None]:
    try:
        parcel = cloudpickle.dumps(work)
    except Exception as error:
        raise UnsendableError(f"a function cannot be sent to other processes ({error}); use jobs=1") from error
    waiting = iter(enumerate(tasks))
    processes: dict[Connection, subprocess.Popen[bytes]] = {}
    running: dict[Connection, int] = {}

    def hand_out(connection: Connection) -> None:
        if following := next(waiting, None):
            running[connection] = following[0]
            connection.send_bytes(cloudpickle.dumps(following[1]))

    try:
        for _ in range(count):
            _start(processes)
        for connection in processes:
            with suppress(ConnectionError):  # a worker's death shows below
                connection.send_bytes(parcel)
                hand_out(connection)
            running.setdefault(connection, -1)
        if meanwhile and running:
            meanwhile()
        while running:
            stop.check()
            for connection in [ready for ready in wait(list(running), timeout=0.1) if isinstance(ready, Connection)]:
                try:
                    kind, content = connection.recv()
                except (EOFError, OSError):
                    stop.check()
                    raise _death(processes[connection].wait()) from None
                if kind == "report":
                    report(content)
                elif kind == "error":
                    raise content
                else:
                    index = running.pop(connection)
                    with suppress(ConnectionError):
                        hand_out(connection)
                    yield index, content
    finally:
        _end(processes)


def _start(processes: dict[Connection, subprocess.Popen[bytes]]) -> None:
    ours, theirs = Pipe()
    environment = os.environ | dict.fromkeys(_THREAD_COUNTS, "1")
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(path) for path in sys.path)
    command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(os.getpid())]
    # The worker inherits the block, so it never sees Ctrl-C, even while it starts. The parent passes the request on.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        processes[ours] = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
        )
    except OSError as error:
        raise SchwingerError(f"cannot start a worker process: {error.strerror}; try fewer jobs") from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()


def _death(code: int) -> BaseException:
    if code == -signal.SIGTERM:
        return Stopped(signal.SIGTERM)
    cause = f"was killed by signal {-code}" if code < 0 else f"ended with code {code}"
    hint = " (is memory short? Try fewer jobs)" if code == -signal.SIGKILL else ""
    return SchwingerError(f"a worker process {cause}{hint}. The same command continues from what was saved")


def _end(processes: dict[Connection, subprocess.Popen[bytes]]) -> None:
    """Ask the workers to save, and kill those that have not left when the grace ends or Ctrl-C comes again."""
    deadline = time.monotonic() + GRACE_SECONDS
    try:
        for connection, process in processes.items():
            process.terminate()
            connection.close()
        for process in processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
    finally:
        for process in processes.values():
            process.kill()
        for process in processes.values():
            process.wait()


def _die_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if sys.platform == "linux":  # immediate, also inside compiled code, where no Python thread can run
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=watch, daemon=True).start()


def _serve(connection: Connection) -> None:
    def report(content: Any) -> None:
        with suppress(ConnectionError):  # the parent has stopped listening, and the task has yet to save
            connection.send(("report", content))

    try:
        work = connection.recv()
        while True:
            task = connection.recv()
            with stop_requests(signal.SIGTERM) as stop:
                result = work(task, report, stop)
            stop.check()
            connection.send(("result", result))
    except BaseException as error:
        if not isinstance(error, SchwingerError | Stopped):
            error.add_note("In the worker process:\n" + "".join(traceback.format_tb(error.__traceback__)))
        with suppress(ConnectionError):
            connection.send_bytes(cloudpickle.dumps(("error", error)))


if __name__ == "__main__":
    _die_with(int(sys.argv[2]))
    collect_garbage_seldom()
    _serve(Connection(int(sys.argv[1])))
