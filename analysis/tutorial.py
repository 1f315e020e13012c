"""Run the tutorial's own code, and remake its pictures and the output that it shows.

python -m analysis.tutorial
"""

import io
import re
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGE = DOCS / "guides" / "tutorial.md"
# A block of Python, and the block of its output if one follows.
BLOCK = re.compile(r"```python\n(?P<code>.*?)```\n(?:\n```output\n.*?```\n)?", re.S)
COLOURS = 128  # a palette makes the files a third as large


class Session(NamedTuple):
    page: str
    """The tutorial, with what each block printed this time."""
    variables: dict[str, Any]


def run_page(page: str, folder: Path) -> Session:
    """The results and the pictures go into `folder`."""
    variables: dict[str, Any] = {"__name__": "__main__"}

    def with_output(block: re.Match[str]) -> str:
        with redirect_stdout(io.StringIO()) as printed:
            exec(block["code"], variables)
        output = f"\n```output\n{printed.getvalue()}```\n" if printed.getvalue() else ""
        return f"```python\n{block['code']}```\n{output}"

    with chdir(folder):
        return Session(BLOCK.sub(with_output, page), variables)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        PAGE.write_text(run_page(PAGE.read_text("utf-8"), Path(folder)).page, "utf-8")
        for picture in Path(folder).glob("*.png"):
            with Image.open(picture) as image:
                image.convert("RGB").quantize(COLOURS).save(DOCS / "figures" / picture.name, optimize=True)


if __name__ == "__main__":
    main()
