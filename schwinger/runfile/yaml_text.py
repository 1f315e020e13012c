"""YAML as plain data: mappings whose keys know their line, lists, None, and text for every other value.

Nothing is constructed from tags, and YAML 1.1 never gets to read `010` as eight or `1e-2` as a word.
"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import yaml

from schwinger.errors import InputError
from schwinger.runfile.keys import canonical

MAX_DEPTH = 20
MAX_VALUES = 200_000

_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map", "merge")}


class Key(str):
    """A mapping's key, with the place where it was written."""

    where: str

    def __new__(cls, text: str, where: str = "") -> "Key":
        key = super().__new__(cls, text)
        key.where = where
        return key


def _problem(message: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=mark)


class _Loader(yaml.SafeLoader):
    """Checks each node as it is composed, which is before any alias is expanded."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag in (_TAG + "null", _TAG + "merge")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self.depth = 0
        self.expanded: dict[yaml.Node, tuple[int, int]] = {}  # node → (values, levels) with aliases written out

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        is_alias = self.check_event(yaml.AliasEvent)
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _problem(f"the nesting is past the limit of {MAX_DEPTH} levels", mark)
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if is_alias:
            if node not in self.expanded:
                raise _problem("an alias refers to the block that holds it", mark)
            return node
        if node.tag not in _PLAIN_TAGS:
            raise _problem(f"the tag {node.tag.replace(_TAG, '!!')} is not allowed", mark)
        children = []
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
            children = [child for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            _check_commas(node)
            children = node.value
        values = 1 + sum(self.expanded[child][0] for child in children)
        levels = 1 + max((self.expanded[child][1] for child in children), default=0)
        if values > MAX_VALUES or levels > MAX_DEPTH:
            raise _problem(f"aliases expand past the limit of {MAX_VALUES} values or {MAX_DEPTH} levels", mark)
        self.expanded[node] = values, levels
        return node

    def plain(self, node: yaml.Node, place: Callable[[int], str]) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(child, place) for child in node.value]
        if isinstance(node, yaml.MappingNode):
            self.flatten_mapping(node)  # puts merged pairs first, so that the mapping's own win below
            pairs = {canonical(key.value): (key, value) for key, value in node.value}.values()
            return {Key(key.value, place(key.start_mark.line)): self.plain(value, place) for key, value in pairs}
        # A key with nothing after it gives "", so that a forgotten seed does not pass for `seed: null`.
        return None if node.tag == _TAG + "null" and node.value else node.value


def _check_keys(node: yaml.MappingNode) -> None:
    seen: dict[str, yaml.Node] = {}
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _problem("a key must be a name, not a list or a mapping", key.start_mark)
        name = canonical(key.value)
        if name in seen:
            first = seen[name]
            raise _problem(
                f"the key `{key.value:.60}` is repeated: `{first.value:.60}` is on line {first.start_mark.line + 1}",
                key.start_mark,
            )
        seen[name] = key


def _check_commas(node: yaml.SequenceNode) -> None:
    """Refuse a list that seems to have decimal commas, since YAML would read [2,5, 3,5] as four numbers.

    The signs are a space after only some of the commas, or a leading zero as in [1,05].
    """
    if not node.flow_style or not all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return
    neighbours = list(pairwise(node.value))
    tight = [(a, b) for a, b in neighbours if b.start_mark.index - a.end_mark.index == 1]
    for a, b in tight:
        looks_decimal = re.fullmatch(r"[+-]?[0-9]+,[0-9]+", f"{a.value},{b.value}")
        if looks_decimal and (len(tight) < len(neighbours) or re.match("0[0-9]", b.value)):
            raise _problem(
                f"`{a.value},{b.value}` could have a decimal comma; write {a.value}.{b.value} for one number, "
                "or put a space after each comma of the list",
                a.start_mark,
            )


def parse_yaml(data: bytes, source: str, numbered: bool = True) -> Any:
    """The one document in `data`. Messages name `source`, and the line if `numbered`."""

    def place(line: int) -> str:
        return f"{source}, line {line + 1}" if numbered else source

    # To YAML a no-break space is a letter, so a line that it indents would silently leave its section.
    if found := re.search(rb"(?m)^[^#\n]*\xc2\xa0", data):
        where = place(data.count(b"\n", 0, found.start()))
        raise InputError(f"{where}: this has a no-break space, as text copied from a web page may; use plain spaces")
    try:
        loader = _Loader(data)
        node = loader.get_single_node()
        return "" if node is None else loader.plain(node, place)
    except yaml.reader.ReaderError as error:
        where = place(data.count(b"\n", 0, error.position))
        raise InputError(f"{where}: this is not UTF-8 text ({error.reason}); save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        # A key without its colon is noticed on a later line; the context is where it stands.
        mark = error.context_mark if error.context == "while scanning a simple key" else error.problem_mark
        raise InputError(f"{place(mark.line if mark else 0)}: {_cause(error)}") from None


def _cause(error: yaml.MarkedYAMLError) -> str:
    problem = str(error.problem)
    if r"'\t'" in problem:
        return "YAML allows no tab here; use spaces"
    if "mapping values are not allowed" in problem or "could not find expected ':'" in problem:
        return f"{problem}; check that this line and the one before read `key: value`, and their indentation"
    if error.context and error.context_mark:
        return f"{error.context} (from line {error.context_mark.line + 1}), {problem}"
    return problem
