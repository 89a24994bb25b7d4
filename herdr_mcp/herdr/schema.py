"""Herdr's methods as `herdr api schema --json` gives them: describing one, and checking a call to it.

A general JSON Schema validator won't do: it accepts unknown names, as Herdr does, and its time doubles
with each level of Herdr's recursive filters. Ranges and formats are left for Herdr to judge.
"""

import difflib
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from herdr_mcp.contract.limits import MAX_JSON_DEPTH
from herdr_mcp.contract.results import Json

MAX_FINDINGS = 8

_TYPES = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
}


class ParameterFault(NamedTuple):
    """One thing that is wrong with a call's parameters."""

    sentence: str
    ignorable: bool = False  # an unknown name, which Herdr passes over in silence


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence, with a space before it, on what `name` was meant to be; or nothing."""
    close = difflib.get_close_matches(name, list(known), n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(close)}?" if close else ""


class Parameters:
    """The JSON Schema of one method's parameters, whose references lead into `document`."""

    def __init__(self, schema: Json, document: Json) -> None:
        self._document = document
        self._schema = schema

    def described(self) -> Json:
        """Describe the parameters. `params` maps each name to a short account of its type."""
        shapes = self._shapes(self._schema)
        params = {name: self._type(part) for name, part in _properties(shapes).items()}
        required = shapes[0].get("required") if len(shapes) == 1 else None
        return {"params": params} | ({"required": required} if required else {})

    def check(self, params: Json) -> list[ParameterFault]:
        """Find the first few parameters, at any depth, that are unknown, missing or of the wrong type."""
        return list(islice(self._check(params, self._shapes(self._schema), ()), MAX_FINDINGS))

    def _check(self, value: object, shapes: list[Json], path: tuple[str, ...]) -> Iterator[ParameterFault]:
        if value is None or not shapes:
            return
        fitting = [shape for shape in shapes if _fits(shape, value)]
        if len(path) > MAX_JSON_DEPTH:
            yield ParameterFault(f"{path[0]} is nested too deeply.")
        elif not fitting:
            yield ParameterFault(f"{'.'.join(path)}: expected {self._type({'anyOf': shapes})}.")
        elif isinstance(value, list):
            items = [found for shape in fitting for found in self._shapes(shape.get("items"))]
            for index, item in enumerate(value):
                yield from self._check(item, items, (*path, str(index)))
        elif isinstance(value, dict):
            yield from self._check_object(value, fitting, path)

    def _check_object(
        self, value: Json, shapes: list[Json], path: tuple[str, ...]
    ) -> Iterator[ParameterFault]:
        known, prefix = _properties(shapes), "".join(f"{step}." for step in path)
        free_form = any("type" not in shape or shape.get("additionalProperties") for shape in shapes)
        for name, part in value.items():
            if name in known:
                yield from self._check(part, self._shapes(known[name]), (*path, name))
            elif not free_form:
                yield ParameterFault(
                    f"Unknown parameter {prefix}{name[:100]}.{suggest(name[:100], known)}", True
                )
        lacking = ([name for name in shape.get("required", ()) if name not in value] for shape in shapes)
        for name in min(lacking, key=len):
            yield ParameterFault(f"{prefix}{name} is required.")

    def _shapes(self, schema: Any) -> list[Json]:
        """List each form that a value may take, other than null."""
        if not isinstance(schema, dict):
            return [{}]
        if "$ref" in schema:
            return self._shapes(_follow(schema["$ref"], self._document))
        options = schema.get("oneOf") or schema.get("anyOf")
        if not options:
            return [] if schema.get("type") == "null" else [schema]
        shared = schema.get("properties")
        return [
            shape | {"properties": shared | shape.get("properties", {})} if shared else shape
            for option in options
            for shape in self._shapes(option)
        ]

    def _type(self, schema: Any, enclosing: tuple[Json, ...] = ()) -> str:
        shapes = self._shapes(schema)
        if any(shape in enclosing for shape in shapes):
            return "(the same again)"
        inner = (*enclosing, *(shape for shape in shapes if "properties" in shape))
        return " | ".join(dict.fromkeys(self._form(shape, inner) for shape in shapes)) or "null"

    def _form(self, shape: Json, enclosing: tuple[Json, ...]) -> str:
        if choices := _choices(shape):
            return " | ".join(f"'{choice}'" for choice in choices)
        if shape.get("properties"):
            required = shape.get("required", ())
            fields = (
                f"{name}{'' if name in required else '?'}: {self._type(part, enclosing)}"
                for name, part in shape["properties"].items()
            )
            return f"{{{', '.join(fields)}}}"
        if "items" in shape:
            return f"[{self._type(shape['items'], enclosing)}]"
        return " | ".join(kind for kind in _kinds(shape) if kind != "null") or "any"


def _properties(shapes: list[Json]) -> Json:
    return {name: part for shape in shapes for name, part in shape.get("properties", {}).items()}


def _kinds(shape: Json) -> list[str]:
    kinds = shape.get("type", [])
    return [kinds] if isinstance(kinds, str) else list(kinds)


def _choices(shape: Json) -> list[object]:
    return [shape["const"]] if "const" in shape else list(shape.get("enum", ()))


def _fits(shape: Json, value: object) -> bool:
    """Tell whether a value has a shape's type and, for an object, the tag that marks that variant."""
    if choices := _choices(shape):
        return value in choices
    if (kinds := _kinds(shape)) and _TYPES.get(type(value), set()).isdisjoint(kinds):
        return False
    return not isinstance(value, dict) or all(
        value.get(name) == part["const"]
        for name, part in shape.get("properties", {}).items()
        if isinstance(part, dict) and "const" in part
    )


def _follow(reference: str, document: Json) -> Any:
    found: Any = document
    for step in reference.removeprefix("#/").split("/"):
        found = found[step]
    return found


class ApiSchema:
    """The installed Herdr's methods."""

    def __init__(self, text: str) -> None:
        """Parse what Herdr printed. Raises ValueError unless it is a schema that we can read."""
        try:
            whole = json.loads(text)
            request = whole["schemas"]["request"]
            document = {"schemas": {"request": {"$defs": request.get("$defs", {})}}}
            self.protocol: object = whole.get("protocol")
            self.methods: dict[str, Parameters] = {
                str(entry["properties"]["method"]["const"]): Parameters(
                    entry["properties"]["params"], document
                )
                for entry in request["oneOf"]
            }
            self.descriptions = {name: method.described() for name, method in self.methods.items()}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ValueError("what it printed is not an API schema that this release can read") from None
