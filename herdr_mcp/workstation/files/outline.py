"""The definitions in a source file, or the headings in Markdown, and finding one by its name."""

import re
import time
from collections.abc import Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING, NamedTuple

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.workstation.files.grammars import parse

if TYPE_CHECKING:
    from tree_sitter import Node

# The grammars' names for their nodes, which agree wherever two of them use the same one.
_NODE_TYPES = {
    "function": "function_definition function_declaration generator_function_declaration function_item"
    " function_signature function_signature_item",
    "method": "method_definition method_declaration method_signature abstract_method_signature method_elem"
    " constructor_declaration compact_constructor_declaration",
    "class": "class_definition class_declaration abstract_class_declaration class_specifier"
    " record_declaration",
    "struct": "struct_item struct_specifier union_item union_specifier",
    "interface": "interface_declaration annotation_type_declaration",
    "trait": "trait_item",
    "impl": "impl_item",
    "enum": "enum_declaration enum_item enum_specifier",
    "type": "type_alias_declaration type_spec type_alias type_item type_definition alias_declaration",
    "module": "mod_item namespace_definition internal_module module",
    "macro": "macro_definition preproc_function_def",
    "variable": "variable_declarator assignment assignment_expression const_item static_item const_spec"
    " var_spec preproc_def field_definition public_field_definition pair declaration field_declaration",
}
_KINDS = {node_type: kind for kind, node_types in _NODE_TYPES.items() for node_type in node_types.split()}
_FUNCTION_VALUES = ("arrow_function", "function_expression", "generator_function")
_VALUE_KINDS = dict.fromkeys(_FUNCTION_VALUES, "function") | {"class": "class"}
_GO_KINDS = {"struct_type": "struct", "interface_type": "interface"}
_HOLD_METHODS = ("class", "struct", "interface", "trait", "impl", "enum")
_WRAPPERS = ("decorated_definition", "export_statement", "template_declaration", "ambient_declaration")
_DECLARE_SEVERAL = ("lexical_declaration", "variable_declaration", "type_declaration", "const_declaration")
_ANNOTATIONS = ("attribute_item", "decorator")
_SEPARATOR = re.compile(r"::|[./#]")
_NAME_CHARS = 200
_COMMENT_LINES = 100


class Definition(NamedTuple):
    """One definition or heading, and the lines that it takes."""

    names: tuple[str, ...]  # of what holds it, then its own
    kind: str
    line: int
    end_line: int
    comment_line: int  # where the comment above it starts, or else `line`

    @property
    def is_notable(self) -> bool:
        """Return whether an outline lists it. Variables of one line would crowd out the rest."""
        return self.kind != "variable" or self.end_line > self.line

    def describe(self) -> Json:
        return {"name": self.names[-1], "kind": self.kind, "line": self.line, "end_line": self.end_line}


def definitions(language: str, text: str, deadline: float) -> list[Definition]:
    """List what a text defines, from the top down. Its lines end in LF or CRLF."""
    if language == "markdown":
        return _headings(text)
    return list(_walk(parse(language, text, deadline).root_node, text.encode(), deadline))


def find_symbol(found: list[Definition], symbol: str) -> tuple[int, int]:
    """Return the first and last line of the definition with this name, as `run` or as `Job.run`."""
    are_headings = bool(found) and found[0].kind == "heading"

    def parts(name: str) -> list[str]:
        name = name.strip()
        return _SEPARATOR.split(name.lstrip("# ").casefold() if are_headings else name.removesuffix("()"))

    wanted, paths = parts(symbol), [parts(".".join(each.names)) for each in found]
    matches = [at for at, path in enumerate(paths) if path[-len(wanted) :] == wanted]
    matches = [at for at in matches if found[at].kind not in ("impl", "prototype")] or matches
    matches = [at for at in matches if paths[at] == wanted] or matches
    if not matches:
        names = {each.names[-1] for each in found}
        similar = get_close_matches(wanted[-1], names, n=5)
        raise ToolError(
            "not_found", f"This file defines no {symbol}.", hint="outline lists all.", similar=similar
        )
    first, last = found[matches[0]], found[matches[-1]]
    are_overloads = not are_headings and all(paths[at] == paths[matches[0]] for at in matches)
    if len(matches) > 1 and not (are_overloads and matches[-1] - matches[0] < len(matches)):
        listed = [found[at].describe() | {"name": ".".join(found[at].names)} for at in matches[:30]]
        hint = "Give one of these names, or its lines as start_line and end_line."
        raise ToolError("ambiguous_match", f"{symbol} is defined more than once.", hint=hint, outline=listed)
    return first.comment_line, last.end_line


def _walk(root: "Node", source: bytes, deadline: float) -> Iterator[Definition]:
    stack: list[tuple[Node, Definition | None, bool]] = [(root, None, False)]
    while stack:
        if time.monotonic() > deadline:
            raise TimeoutError
        node, holder, is_local = stack.pop()
        if node.type in _KINDS and (definition := _definition(node, source, holder)):
            if definition.kind != "variable" or not is_local:
                yield definition
                holder = definition
            is_local = definition.kind in ("function", "method", "variable")
        is_local = is_local or node.type in _FUNCTION_VALUES
        stack += ((child, holder, is_local) for child in reversed(node.named_children) if child.child_count)


def _definition(node: "Node", source: bytes, holder: Definition | None) -> Definition | None:
    name, kind = _name_node(node), _kind(node)
    if name is None or kind is None:
        return None
    if kind == "function" and holder and holder.kind in _HOLD_METHODS:
        kind = "method"
    names = holder.names if holder else ()
    if receiver := node.child_by_field_name("receiver"):  # Go's `func (s *Server[T]) Run()`
        names = tuple(re.findall(r"(\w+)(?:\[.*\])?\s*\)$", _text(receiver, source)))
    own = _text(name, source)
    if kind == "impl":
        own = own.partition("<")[0]
    while node.parent and (node.parent.type in _WRAPPERS or _declares_only(node.parent)):
        node = node.parent
    end_row, end_column = node.end_point
    line, comment_line = _first_lines(node)
    return Definition((*names, own), kind, line, end_row + (end_column > 0), comment_line)


def _kind(node: "Node") -> str | None:
    kind = _KINDS[node.type]
    if node.type.endswith("_specifier") and not node.child_by_field_name("body"):
        return None  # C's `struct point p;` only uses the type
    if node.type == "type_spec" and (value := node.child_by_field_name("type")):
        return _GO_KINDS.get(value.type, kind)
    if kind != "variable":
        return kind
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    if value and value.type in _VALUE_KINDS:
        return _VALUE_KINDS[value.type]
    declarators = [each.type for each in _declarators(node)]
    if declarators[-2:-1] == ["function_declarator"]:
        return "prototype"
    is_a_field = node.type in ("pair", "field_declaration", "assignment_expression")
    return None if is_a_field else kind


def _name_node(node: "Node") -> "Node | None":
    if declarators := _declarators(node):
        return declarators[-1]
    fields = ("type",) if node.type == "impl_item" else ("name", "property", "key", "left")
    return next(filter(None, map(node.child_by_field_name, fields)), None)


def _declarators(node: "Node") -> list["Node"]:
    """Follow C's nested declarators, as in `char *(*name)(int)`, down to the name."""
    chain = []
    inner = node.child_by_field_name("declarator")
    while inner:
        chain.append(inner)
        if not inner.type.endswith("_declarator") or not inner.named_child_count:
            break
        inner = (
            inner.child_by_field_name("declarator")
            or inner.child_by_field_name("name")
            or inner.named_children[-1]
        )
    return chain


def _declares_only(parent: "Node") -> bool:
    return parent.type in _DECLARE_SEVERAL and parent.named_child_count == 1


def _first_lines(node: "Node") -> tuple[int, int]:
    """Return the line of a definition's first annotation, and that of the comment right above."""
    line = top = node.start_point[0] + 1
    while (above := node.prev_named_sibling) and above.end_point[0] + 2 >= top > line - _COMMENT_LINES:
        is_comment = above.type.endswith("comment")
        before = above.prev_named_sibling
        ends_a_line = before and before.end_point[0] == above.start_point[0] and before.end_point[1] > 0
        if not (is_comment or above.type in _ANNOTATIONS) or (is_comment and ends_a_line):
            break
        node, top = above, above.start_point[0] + 1
        line = line if is_comment else top
    return line, top


def _text(node: "Node", source: bytes) -> str:
    return " ".join(source[node.start_byte : node.end_byte].decode(errors="replace").split())[:_NAME_CHARS]


def _headings(text: str) -> list[Definition]:
    from markdown_it import MarkdownIt

    # Front matter would read as a heading, and a bare CR as a line break.
    text = re.sub(r"(?s)\A---\r?\n.*?\n---(?=\r?\n)", lambda found: "\n" * found[0].count("\n"), text)
    tokens = MarkdownIt().disable("inline").parse(text.replace("\r", ""))
    last_line = text.count("\n") + (not text.endswith("\n"))
    found: list[Definition] = []
    unended: list[tuple[str, int]] = []  # the level and the index in `found` of each section we are in
    for at, token in enumerate(tokens):
        if token.type == "heading_open" and token.map and token.level == 0:
            line = token.map[0] + 1
            while unended and unended[-1][0] >= token.tag:
                index = unended.pop()[1]
                found[index] = found[index]._replace(end_line=line - 1)
            above = found[unended[-1][1]].names if unended else ()
            unended.append((token.tag, len(found)))
            title = tokens[at + 1].content[:_NAME_CHARS]
            found.append(Definition((*above, title), "heading", line, last_line, line))
    return found
