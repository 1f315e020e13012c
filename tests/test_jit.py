import importlib
import os
import pkgutil
import subprocess
import sys
import types

from numba.core.dispatcher import Dispatcher

import schwinger
from schwinger import jit

KERNELS = """
import sys
from schwinger.jit import kernel

@kernel()
def double(x):
    return 2 * x

print(double(eval(sys.argv[1])), sum(double.stats.cache_hits.values()))
"""


def start(script, argument, **environment):
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"} | environment
    return subprocess.Popen([sys.executable, script, argument], stdout=subprocess.PIPE, text=True, env=environment)


def foreign_kernels(function):
    """The kernels of other files among the names that a function uses, also as `module.name`."""
    names, codes = set(), [function.__code__]
    for code in codes:
        names |= set(code.co_names)
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    used = [function.__globals__.get(name) for name in names] + [
        cell.cell_contents for cell in function.__closure__ or ()
    ]
    used += [vars(module).get(name) for module in used if isinstance(module, types.ModuleType) for name in names]
    return [one for one in used if isinstance(one, Dispatcher) and one.py_func.__module__ != function.__module__]


def test_no_kernel_calls_a_kernel_of_another_file():
    names = [module.name for module in pkgutil.walk_packages(schwinger.__path__, "schwinger.")]
    modules = [importlib.import_module(name) for name in names if name != "schwinger.__main__"]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
    assert {kernel: found for kernel in kernels if (found := foreign_kernels(kernel.py_func))} == {}
    planted = next(iter(kernels))
    assert foreign_kernels(lambda: planted()) == [planted]


def test_processes_that_start_together_on_a_cold_cache_keep_their_code_apart(tmp_path):
    script = tmp_path / "kernels.py"
    script.write_text(KERNELS)
    cold = [start(script, argument) for argument in ("3", "0.25", "3")]
    assert [process.communicate()[0].split()[0] for process in cold] == ["6", "0.5", "6"]
    # An index for each signature is what rules the race out.
    assert len(list(tmp_path.glob("__pycache__/*.nbi"))) == 2
    assert start(script, "0.25").communicate()[0].split() == ["0.5", "1"]


def test_kernels_run_where_neither_the_install_nor_the_home_can_be_written(tmp_path):
    """Files stand in the folders' places, which stops the superuser too."""
    script, home = tmp_path / "kernels.py", tmp_path / "home"
    script.write_text(KERNELS)
    home.touch()
    (tmp_path / "__pycache__").touch()
    assert start(script, "3", HOME=str(home), XDG_CACHE_HOME=str(home)).communicate()[0].split() == ["6", "0"]


def test_a_cache_that_cannot_be_saved_costs_only_time_and_compiling_is_not_counted(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(jit.caching.IndexDataCacheFile, "save", full)
    monkeypatch.setattr(jit.caching.IndexDataCacheFile, "load", full)
    triple = jit.kernel()(lambda x: 3 * x)
    counted, whole = jit.processor_seconds(), jit.time.process_time()
    assert triple(2) == 6
    assert jit.processor_seconds() - counted < 0.5 * (jit.time.process_time() - whole)


SWEEP = """
import numpy as np
from schwinger.su3 import field, heatbath

links = field.unit_links((2, 2, 2, 2))
heatbath.sweep(links, 5.0, np.random.default_rng(1))
print(links.tobytes().hex())
"""


def test_code_rounds_alike_whether_just_compiled_or_loaded(tmp_path):
    (script := tmp_path / "sweep.py").write_text(SWEEP)
    compiled, loaded = (start(script, "", NUMBA_CACHE_DIR=str(tmp_path)).communicate()[0] for _ in range(2))
    assert compiled == loaded != ""
