"""Digests of the package's source. They are part of each cache's key, so that no value outlives its definition."""

import ast
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from schwinger.errors import SchwingerError
from schwinger.store.files import write_file

_PACKAGE = Path(__file__).parents[1]
# No function of a single field runs this code, or takes a value from it that its key does not name.
# Whatever is not listed counts, so a new module is safe without a change here.
CANNOT_AFFECT_MEASUREMENTS = (
    *("cli/", "report/", "exchange/", "runfile/", "statistics/", "results/aiming/"),
    *("sampling/direct/", "sampling/hmc/", "sampling/local/"),
)
# Read now, in case a file is edited while this process goes on running the old code.
_SOURCES = {
    path.relative_to(_PACKAGE).as_posix(): path.read_bytes()
    for pattern in ("[!.]*.py", "[!.]*.html")
    for path in _PACKAGE.rglob(pattern)
}


def package_digest() -> str:
    """It changes with every edit."""
    return _digest(_SOURCES)


@cache
def measuring_digest() -> str:
    """It changes with the code that measures fields."""
    return code_digest(_SOURCES, _PACKAGE / "__pycache__")


def code_digest(sources: Mapping[str, bytes], notes: Path) -> str:
    """Of the `sources` that can affect a measurement, without their comments, docstrings and layout.

    Parsing them takes half a second, so the answer is kept in the folder `notes`, under the digest of their text.
    """
    counted = {
        name: text
        for name, text in sources.items()
        if name.endswith(".py") and not name.startswith(CANNOT_AFFECT_MEASUREMENTS)
    }
    note = notes / f"measuring.{_digest(counted)}"
    with suppress(OSError):
        return note.read_text()
    digest = _digest({name: _without_prose(text) for name, text in counted.items()})
    with suppress(SchwingerError):  # the install may be read-only
        write_file(digest.encode(), note)
    return digest


def _without_prose(source: bytes) -> bytes:
    """The syntax tree, which holds no comments, less the strings that stand alone as statements."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [
                each for each in node.body if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
            ]
    return ast.dump(tree).encode()


def _digest(files: Mapping[str, bytes]) -> str:
    listing = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in files.items())
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:32]
