"""Takes one chain from its last checkpoint to the steps that its ensemble asks for."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from schwinger.errors import SchwingerError
from schwinger.runner.chain import Chain
from schwinger.runner.meter import Meter
from schwinger.runner.stopping import GRACE_SECONDS, StopRequest
from schwinger.store import layout
from schwinger.store.files import locked
from schwinger.store.repair import last_good_chunk
from schwinger.store.writing import ChainWriter

CHECKPOINT_SECONDS = 20.0
LONG_STEP_SECONDS = 0.8 * GRACE_SECONDS  # a stop may give such a step up, so the ones before it are saved
REPORT_SECONDS = 0.25

MakeChain = Callable[[Any, int, np.random.Generator], Chain]


class ChainTask(NamedTuple):
    name: str
    folder: Path  # the ensemble's
    identity: str
    settings: Any
    number: int


class Update(NamedTuple):
    name: str
    number: int
    progress: layout.Progress
    warm_up: "WarmUpForecast | None" = None
    compiling: tuple[int, float] | None = None
    """While kernels are being compiled: how many are done, and in how many seconds."""


class WarmUpForecast(NamedTuple):
    """In processor seconds, from the pace of warm-up so far."""

    share_done: float
    seconds_left: float
    seconds_per_step: float


def generator(identity: str, number: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(int(identity, 16), spawn_key=(number,))))


def steps_per_checkpoint(seconds_per_step: float) -> int:
    """What `_Pacer` comes to at an even pace."""
    return 1 if seconds_per_step > LONG_STEP_SECONDS else max(1, int(CHECKPOINT_SECONDS / seconds_per_step))


def advance(make_chain: MakeChain, task: ChainTask, report: Callable[[Update | str], None], stop: StopRequest) -> None:
    """Raises `Stopped`, after saving, if `stop` asks for it."""
    from schwinger.jit import processor_seconds
    from schwinger.runner.compiling import reporting_compilation

    record = layout.read_record(task.folder)
    if record.identity != task.identity:
        raise SchwingerError(f"{task.folder} was replaced by another run's while this one waited, and is left alone")
    with locked(layout.chain_folder(task.folder, task.number)):
        last = last_good_chunk(task.folder, record.identity, task.number, report, thorough=False)
        rng = generator(record.identity, task.number)
        chain = make_chain(task.settings, task.number, rng)
        if last:
            chain.restore(last.state())
            rng.bit_generator.state = last.header.generator or {}

        meter, was_warm = Meter(last.header.progress.work if last else layout.Work(), processor_seconds), chain.warm
        forecast: WarmUpForecast | None = None
        writer = ChainWriter(
            task.folder,
            record.identity,
            task.number,
            record.settings["save_every"],
            last,
            seconds=meter.sampling_seconds,
            work=meter.work,
        )
        pacer = _Pacer(
            save=lambda: writer.save(chain.state(), rng.bit_generator.state),
            report=lambda: report(Update(task.name, task.number, writer.progress(), forecast)),
            stop=stop,
        )
        retuned_at = (writer.notes or {}).get("retuned_at", [])
        if not was_warm:
            retuned_at = sorted({*retuned_at, writer.steps} - {0})
            pacer.report()
        with reporting_compilation(lambda *done: report(Update(task.name, task.number, writer.progress(), None, done))):
            for forecast in _warm_up(chain, processor_seconds):  # noqa: B007  (the pacer reports it)
                pacer.tick(False)
        # Anew at each start, since the advice depends on `steps`.
        notes, forecast = chain.notes() | ({"retuned_at": retuned_at} if retuned_at else {}), None
        writer.notes = json.loads(json.dumps(notes, default=lambda value: value.tolist()))
        pacer.save()
        pacer.report()

        meter.end_warm_up(was_needed=not was_warm)
        step, add, tick = chain.step, writer.add, pacer.tick
        for _ in range(writer.steps, task.settings.steps):
            tick(add(*step()))
        pacer.save()
        pacer.report()


def _warm_up(chain: Chain, clock: Callable[[], float]) -> Iterator[WarmUpForecast | None]:
    """The pace is taken from the second piece on, since the first may plan a factorisation."""
    first: tuple[float, float] | None = None
    while not chain.warm:
        done, total = chain.warm_up() or (0.0, 0.0)
        first = first or (done, clock())
        pace = (clock() - first[1]) / (done - first[0]) if done > first[0] else None
        yield None if pace is None else WarmUpForecast(done / total, pace * (total - done), pace)


class _Pacer:
    """Between two steps, decides whether to save, report or stop. The clock affects nothing else."""

    def __init__(self, save: Callable[[], None], report: Callable[[], None], stop: StopRequest) -> None:
        self.save, self.report, self._stop = save, report, stop
        self._saved = self._reported = self._ticked = monotonic()

    def tick(self, chunk_is_full: bool) -> None:
        now = monotonic()
        step = now - self._ticked  # the next is taken to be as long
        due = step > LONG_STEP_SECONDS or now + step > self._saved + CHECKPOINT_SECONDS
        if due or chunk_is_full or self._stop.signal:
            self.save()
            self._stop.check()
            now = self._saved = monotonic()
        if now > self._reported + REPORT_SECONDS:
            self.report()
            self._reported = now
        self._ticked = now
