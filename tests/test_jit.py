import os
import shutil
import subprocess
import sys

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


CALLER = """
import os
from schwinger.jit import kernel
from schwinger.outer import outer

@kernel(fastmath=bool(os.environ["FAST"]))
def caller(x):
    return outer(x)

print(caller(1), sum(caller.stats.cache_hits.values()))
"""
OUTER = "from schwinger import inner, jit\n@jit.kernel()\ndef outer(x):\n    return inner.FACTOR * x"


def test_an_edit_two_files_away_or_another_option_compiles_a_kernel_again(tmp_path):
    package = tmp_path / "schwinger"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copy(jit.__file__, package)
    (package / "outer.py").write_text(OUTER)

    def result_and_hits(factor, fast=""):
        (package / "inner.py").write_text(f"FACTOR = {factor}")
        return start(tmp_path / "caller.py", "", FAST=fast).communicate()[0].split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert [result_and_hits(factor) for factor in (2, 2, 30)] == [["2", "0"], ["2", "1"], ["30", "0"]]
    assert result_and_hits(30, fast="yes") == ["30", "0"]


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
from schwinger.su3 import field
from schwinger.su3 import heatbath

links = field.unit_links((2, 2, 2, 2))
heatbath.sweep(links, 5.0, np.random.default_rng(1))
print(links.tobytes().hex())
"""


def test_code_rounds_alike_whether_just_compiled_or_loaded(tmp_path):
    (script := tmp_path / "sweep.py").write_text(SWEEP)
    compiled, loaded = (start(script, "", NUMBA_CACHE_DIR=str(tmp_path)).communicate()[0] for _ in range(2))
    assert compiled == loaded != ""


PRODUCTS = """
import sys
from schwinger.jit import kernel

plain = kernel()(lambda a, b: a * b)
fused = kernel(fastmath={"contract"})(lambda a, b: a * b)
pairs = [(complex(n / 7, 1 / n), complex(n / 3, n / 11)) for n in range(1, 50)]
found = {product: [product(*pair) for pair in pairs] for product in (plain, fused)[:: int(sys.argv[1])]}
print(found[plain], found[fused])
"""


def test_a_kernel_rounds_alike_whichever_was_compiled_first(tmp_path):
    (script := tmp_path / "products.py").write_text(PRODUCTS)
    one, other = (start(script, order, NUMBA_CACHE_DIR=str(tmp_path / order)).communicate()[0] for order in ("1", "-1"))
    assert one == other != ""


PAIR = "import typing\nclass Pair(typing.NamedTuple):\n    first: int\n"


def test_an_edit_to_the_file_of_an_arguments_class_compiles_a_kernel_again(tmp_path):
    script = tmp_path / "kernels.py"
    script.write_text("from pair import Pair" + KERNELS.replace("2 * x", "2 * x.first"))

    def hits(edit):
        (tmp_path / "pair.py").write_text(PAIR + edit)
        return start(script, "Pair(1)").communicate()[0].split()[1]

    assert [hits(edit) for edit in ("", "", "# edited")] == ["0", "1", "0"]
