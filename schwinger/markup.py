"""Tables for notebooks. Every text is escaped, since names and notes may be a user's."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import TypeVar

Item = TypeVar("Item")


def _text(text: object) -> str:
    """A notebook would read $...$ as a formula, unless each sign stands in an element of its own."""
    return escape(str(text)).replace("$", "<span>$</span>")


def html_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    title: str = "",
    lead: Iterable[str] = (),
    notes: Iterable[str] = (),
) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{_text(cell)}</{tag}>' for cell in cells) + "</tr>"

    def lines(texts: Iterable[str]) -> str:
        return "".join(f"<div>{_text(text)}</div>" for text in texts)

    heading = f"<div><b>{_text(title)}</b></div>" if title else ""
    body = "".join(row(cells, "td") for cells in rows)
    return f"{heading}{lines(lead)}<table><thead>{row(header, 'th')}</thead><tbody>{body}</tbody></table>{lines(notes)}"


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]], notes: Iterable[str] = ()) -> str:
    """The same table for `print`."""
    lines = [list(map(str, cells)) for cells in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join([*("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines), *notes])


class Shown(list[Item]):
    """A list that a notebook shows as the tables of its items."""

    def _repr_html_(self) -> str | None:
        return "<br>".join(item._repr_html_() for item in self) or None  # type: ignore[attr-defined]
