"""What all commands share: results go to standard output, everything else to standard error."""

import json
from typing import Annotated

import typer
from rich.console import Console

JsonOption = Annotated[bool, typer.Option("--json", help="Print strict JSON instead of tables.")]
JobsOption = Annotated[int | None, typer.Option(min=1, help="Processes to use. Default: all cores.")]

# Without markup, users' names stay text.
results = Console(markup=False, highlight=False, emoji=False)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


json_printed = False


def print_json(document: object) -> None:
    """Print strict JSON: NaN and infinities become null."""
    from pydantic_core import to_json

    global json_printed
    json_printed = True
    print(
        json.dumps(json.loads(to_json(document, inf_nan_mode="null", fallback=lambda value: value.tolist())), indent=2)
    )
