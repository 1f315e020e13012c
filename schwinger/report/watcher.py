"""What `run` shows while it works: a live table on a terminal or in a notebook, and a line now and then in a log."""

from collections.abc import Mapping
from typing import Any

from rich.filesize import decimal as size_text
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from schwinger.report.screens import Screen, messages
from schwinger.runner.advance import Update, WarmUpForecast
from schwinger.runner.local import Watcher
from schwinger.runner.planning import Plan, disk_bytes
from schwinger.wording import duration

_LONG_WARM_UP_SECONDS = 20.0  # a longer one is announced, with a first guess of the sampling after it
_ROWS = 16
_USUAL_KERNELS = 50  # that a chain of a first run compiles


def announce(plan: Plan) -> None:
    begun = sum(plan.progress[task.name, task.number].steps for task in plan.tasks)
    messages.print(
        f"{plan.folder}: {len(plan.tasks)} of {sum(settings.chains for settings in plan.ensembles.values())} chains "
        f"to run{f', going on from {begun} saved steps' if begun else ''}. "
        f"Disk space: about {size_text(plan.needed_bytes)} of the {size_text(plan.free_bytes)} free."
    )


def _mixture(notes: Mapping[str, Any]) -> str:
    text, blind = f"the method is {notes['method']}.", notes["blind_share"]
    if blind < 0.01:
        return text
    return f"{text} The guide misses about {blind:.0%} of the fields, so flux jumps are mixed in."


class Display(Watcher):
    """A run may begin several times, when it extends its chains in rounds. Only the first round gets forecasts."""

    def __init__(self, screen: Screen, announces: bool) -> None:
        self._screen, self._announces, self._rounds = screen, announces, 0
        self._forecast: set[str] = set()
        self._announced: set[str] = set()
        self._warming: dict[tuple[str, int], WarmUpForecast | None] = {}
        self._compiling: dict[tuple[str, int], tuple[int, float] | None] = {}
        self._active: dict[tuple[str, int], None] = {}

    def begin(self, plan: Plan, jobs: int) -> None:
        self._plan, self._jobs = plan, jobs
        self._progress = {(task.name, task.number): plan.progress[task.name, task.number] for task in plan.tasks}
        self._settings = {(task.name, task.number): task.settings for task in plan.tasks}
        self._active.clear()
        self._rounds += 1
        if self._announces and plan.tasks:
            announce(plan)
        elif self._announces and self._rounds == 1:
            messages.print(f"{plan.folder}: every chain has its steps already.")

    def tell(self, message: str) -> None:
        messages.print(message) if self._announces else super().tell(message)

    def update(self, update: Update) -> None:
        chain = update.name, update.number
        self._progress[chain], self._active[chain] = update.progress, None
        self._warming[chain], self._compiling[chain] = update.warm_up, update.compiling
        if self._announces:
            self._announce(chain, update)
        if not self._steps_left(chain):
            del self._active[chain]
        self._screen.show(self._table, self._line)

    def _announce(self, chain: tuple[str, int], update: Update) -> None:
        if update.warm_up:
            self._announce_long_warm_up(chain, update.warm_up)
        elif not update.compiling and update.progress.notes is not None and update.name not in self._forecast:
            self._forecast.add(update.name)
            self._print_forecast(update)

    def _line(self) -> str:
        chains = "; ".join(" ".join(filter(None, self._cells(chain))) for chain in list(self._active)[:4])
        return f"{self._overall()}. {chains}"

    def _steps_left(self, chain: tuple[str, int]) -> int:
        return max(0, self._settings[chain].steps - self._progress[chain].steps)

    def _announce_long_warm_up(self, chain: tuple[str, int], forecast: WarmUpForecast) -> None:
        if forecast.seconds_left > _LONG_WARM_UP_SECONDS and chain[0] not in self._announced:
            self._announced.add(chain[0])
            messages.print(
                f"{chain[0]}: a first forecast for each chain is {duration(forecast.seconds_left)} of warm-up, and "
                f"then {duration(forecast.seconds_per_step * self._steps_left(chain))} or more of sampling."
            )

    def _print_forecast(self, update: Update) -> None:
        settings, notes = self._settings[update.name, update.number], update.progress.notes or {}
        chains = [(update.name, number) for number in range(settings.chains)]
        left = [self._steps_left(chain) for chain in chains if chain in self._progress]
        acceptance = notes.get("acceptance") if update.progress.acceptance is None else update.progress.acceptance
        parts = [] if acceptance is None else [f"acceptance {acceptance:.0%}"]
        if "acceptance_error" in notes and not update.progress.steps:
            parts[0] += f" ± {max(notes['acceptance_error'], 0.01):.0%}"
        if pace := update.progress.seconds_per_step:
            parts.append(f"{duration(pace * max(max(left), sum(left) / self._jobs))} of sampling")
        moving = 1.0 if acceptance is None else acceptance
        space = sum(disk_bytes(settings, steps, update.progress, moving) for steps in left)
        messages.print(f"{update.name}: warmed up. Forecast: {', '.join([*parts, f'{size_text(space)} on disk'])}.")
        if space > self._plan.free_bytes:
            messages.print(f"{update.name}: with its checkpoints, that is more than is free; the run stops when full.")
        if "method" in notes:
            messages.print(f"{update.name}: {_mixture(notes)}")
        for step in notes.get("retuned_at", ())[-1:]:
            messages.print(
                f"{update.name}: another version made its first {step} steps, so the sampler was tuned anew."
            )
        for advice in notes.get("advice", ()):
            messages.print(f"{update.name}: {advice}")

    def _cells(self, chain: tuple[str, int]) -> tuple[str, str, str]:
        progress, label = self._progress[chain], f"{chain[0]} chain {chain[1]}:"
        if compiling := self._compiling.get(chain):
            kernels, seconds = compiling
            left = seconds / kernels * max(_USUAL_KERNELS - kernels, 0.1 * kernels)
            return label, f"compiling kernel {kernels}, for the first run only", f"up to about {duration(left)} left"
        if warming := self._warming.get(chain):
            return label, f"warming up {warming.share_done:.0%}", f"about {duration(warming.seconds_left)} left"
        if progress.notes is None:
            return label, "warming up", ""
        acceptance = "" if progress.acceptance is None else f"acceptance {progress.acceptance:.0%}"
        return label, f"{progress.steps}/{self._settings[chain].steps}", acceptance

    def _overall(self) -> str:
        """A chain that has not begun is taken to go at its ensemble's pace, or else at the mean of those known."""
        left = {chain: steps for chain in self._progress if (steps := self._steps_left(chain))}
        text = f"{len(self._progress) - len(left)} of {len(self._progress)} chains finished"
        paces = {name: pace for (name, _), progress in self._progress.items() if (pace := progress.seconds_per_step)}
        if not paces or not left:
            return text
        mean = sum(paces.values()) / len(paces)
        seconds = [steps * paces.get(name, mean) for (name, _), steps in left.items()]
        return f"{text}, about {duration(max(max(seconds), sum(seconds) / self._jobs))} of sampling left"

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 1))
        table.caption, table.caption_justify, table.min_width = self._overall(), "left", 64
        for chain in list(self._active)[:_ROWS]:
            label, steps, acceptance = self._cells(chain)
            bar = ProgressBar(self._settings[chain].steps, self._progress[chain].steps, width=24)
            table.add_row(Text(label), bar, steps, acceptance)
        return table
