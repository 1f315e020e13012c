"""Each package imports only those before it, also inside functions."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1] / "schwinger"
LAYERS = [
    *(
        "version",
        "errors",
        "wording",
        "markup",
        "lazy",
        "jit",
        "statistics",
        "dos",
        "linalg",
        "lattice",
        "determinants",
    ),
    *("observables", "sampling", "runfile", "store", "runner", "model", "measurement", "results"),
    *("exchange", "su3", "report", "cli"),
]

# What users hold can show itself. So `results` may call these modules of `report`, from inside a function.
SHOWING = re.compile(rb"(?m)^ +from schwinger\.report\.(pictures|notebook|progress) import [\w, ]+$")


def checked_source(path, layer):
    return (
        SHOWING.sub(lambda found: found[0].split(b"from")[0] + b"pass", path.read_bytes())
        if layer == "results"
        else path.read_bytes()
    )


def imported_layers(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            for alias in node.names:
                package, *rest = f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".").split(".")
                if package == "schwinger":
                    yield rest[0] if rest else "cli"  # the package itself reaches every layer


def test_every_package_has_its_place():
    assert {path.stem for path in ROOT.iterdir() if path.suffix == ".py" or path.is_dir()} - {
        "__init__",
        "__main__",
        "__pycache__",
    } == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_to_earlier_layers(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    files = [*ROOT.glob(f"{layer}.py"), *(ROOT / layer).rglob("*.py")]
    found = {(path.name, other) for path in files for other in imported_layers(checked_source(path, layer))}
    assert {(name, other) for name, other in found if other not in allowed} == set()


def test_every_form_of_import_is_seen():
    source = (
        "import schwinger.dos.fits\ndef f():\n    from schwinger import cli\nfrom schwinger.store.files import staged"
    )
    assert set(imported_layers(source)) == {"dos", "cli", "store"}
