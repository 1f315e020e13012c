import re
from pathlib import Path

import pytest

import schwinger
from schwinger.runner.fingerprints import CANNOT_AFFECT_MEASUREMENTS, code_digest

PACKAGE = Path(schwinger.__file__).parent
CODE = 'def f(x):\n    """Twice x."""\n    return g(2 * x, "name")\n'


@pytest.mark.parametrize(
    ("name", "text", "is_the_same"),
    [
        ("lattice/f.py", "# A comment.\n\n" + CODE, True),
        ("lattice/f.py", CODE.replace("Twice", "Double"), True),
        ("lattice/f.py", 'def f(x):\n    return g(\n        2 * x,\n        "name",\n    )\n', True),
        ("report/new.py", "x = 1", True),
        ("lattice/f.py", CODE.replace("2 *", "3 *"), False),
        ("lattice/f.py", CODE.replace("2 *", "2.0 *"), False),
        ("lattice/f.py", CODE.replace("name", "other"), False),
        ("new/new.py", "x = 1", False),
    ],
)
def test_only_code_that_can_measure_voids_the_cache(tmp_path, name, text, is_the_same):
    sources = {"lattice/f.py": CODE.encode()}
    for _ in range(2):  # the second time from the notes
        edited = code_digest(sources | {name: text.encode()}, tmp_path)
        assert (edited == code_digest(sources, tmp_path)) == is_the_same


def test_the_code_of_operators_and_of_dos_measurements_imports_nothing_that_is_left_out():
    """Observables do import `statistics`, for functions of means, which are not cached."""
    waiting = [*PACKAGE.glob("observables/*.py"), PACKAGE / "results/densities/fields.py"]
    waiting += PACKAGE.glob("lattice/**/*.py")
    for path in waiting:
        for module in re.findall(r"from schwinger\.([\w.]+) import", path.read_text()):
            name = module.replace(".", "/") + ".py"
            if path.parent.name == "observables" and name.startswith("statistics"):
                continue
            assert not name.startswith(CANNOT_AFFECT_MEASUREMENTS), path
            waiting += {PACKAGE / name} - set(waiting) if (PACKAGE / name).exists() else ()
    assert PACKAGE / "sampling/jumps.py" in waiting
