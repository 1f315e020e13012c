from types import SimpleNamespace

import numba

from schwinger.report import progress, screens, watcher
from schwinger.runner.advance import Update, WarmUpForecast
from schwinger.runner.compiling import reporting_compilation
from schwinger.store.layout import Progress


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
