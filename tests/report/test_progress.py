import math
import queue
import sys
from types import SimpleNamespace

import numba
import pytest

from schwinger.model.settings import MODEL, Settings
from schwinger.report import progress, screens, watcher
from schwinger.runner.advance import Update, WarmUpForecast
from schwinger.runner.compiling import reporting_compilation
from schwinger.runner.local import run_ensembles
from schwinger.store.layout import Progress
from tests.results.toy import Toy


def test_only_the_packages_own_kernels_are_counted_and_each_once():
    ours, theirs, counts = (lambda x: x + 1), (lambda x: x + 2), []
    ours.__module__ = "schwinger.lattice.gauge"
    kernels = [numba.njit(ours), numba.njit(theirs)]
    with reporting_compilation(lambda count, _seconds: counts.append(count)):
        assert [kernel(1) for kernel in kernels * 2] == [2, 3, 2, 3]
    assert counts == [1]


def test_a_log_shows_the_time_left_while_compiling_and_warming_up(monkeypatch):
    lines, task = [], SimpleNamespace(name="a", number=0, settings=SimpleNamespace(steps=100))
    monkeypatch.setattr(screens.messages, "print", lines.append)
    monkeypatch.setattr(watcher, "announce", lambda _: None)
    monkeypatch.setattr(screens, "LOG_SECONDS", -1)
    monkeypatch.setattr(watcher, "_USUAL_KERNELS", 30)
    with progress.watching(True) as display:
        display.begin(SimpleNamespace(tasks=[task], progress={("a", 0): Progress()}), 1)
        display.update(Update("a", 0, Progress(), compiling=(10, 20.0)))
        display.update(Update("a", 0, Progress(), WarmUpForecast(0.25, 15.0, 0.1)))
    assert "compiling kernel 10" in lines[0] and "40 s left" in lines[0]
    assert "warming up 25% about 15 s left" in lines[1]


@pytest.fixture
def lines(monkeypatch):
    found = []
    monkeypatch.setattr(screens.messages, "print", found.append)
    return found


def run_in_rounds(folder, show):
    with progress.watching(show) as display:
        for steps in (5, 10, 10):
            settings = Settings(lattice=4, beta=4, staggered_fields=0, steps=steps, chains=1, seed=1)
            run_ensembles(folder, MODEL, {"a": settings}, Toy(), 1, display)


@pytest.mark.parametrize(("show", "forecasts", "is_long"), [(True, 1, False), (None, 0, False), (None, 0, True)])
def test_a_log_gets_forecasts_only_if_asked_and_lines_once_a_run_is_long(
    tmp_path, monkeypatch, lines, show, forecasts, is_long
):
    monkeypatch.setattr(screens, "LOG_SECONDS", -1 if is_long else math.inf)
    run_in_rounds(tmp_path, show)
    assert sum("Forecast" in line for line in lines) == forecasts
    assert any("chains finished" in line for line in lines) == is_long
    assert not any("already" in line for line in lines)


@pytest.mark.parametrize("show", [None, False])
def test_a_notebook_gets_one_display_that_is_updated_and_then_emptied(tmp_path, monkeypatch, lines, show):
    shown = []
    handle = SimpleNamespace(update=lambda picture, **_: shown.append(picture))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=lambda *_, **__: handle))
    monkeypatch.setattr(screens.messages, "is_jupyter", True)
    monkeypatch.setattr(screens, "REDRAW_SECONDS", -1)
    run_in_rounds(tmp_path, show)
    if show is False:
        assert not shown and not lines
    else:
        assert "1 of 1 chains finished" in shown[-2].caption and shown[-1] == {"text/plain": ""}


def test_the_bar_never_stands_at_its_end():
    bar = progress.Bar("measuring")
    bar(3, 4)
    assert bar.line().startswith("measuring 3/4, about")
    bar(4, 4)
    assert [bar.line()[:11] for _ in bar.over("ab", "fitting")] == ["fitting 0/2", "fitting 1/2"]
    assert bar.line().startswith("analysing")


def test_the_bar_is_drawn_while_the_work_reports_nothing(monkeypatch):
    lines = queue.Queue()
    monkeypatch.setattr(screens.messages, "print", lines.put)
    monkeypatch.setattr(screens, "LOG_SECONDS", -1)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.progress_bar("measuring"):
        assert lines.get(timeout=60).endswith("so far")
