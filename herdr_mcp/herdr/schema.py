"""Herdr's methods as `herdr api schema --json` gives them: describing one, and checking a call to it."""

import difflib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from herdr_mcp.contract.results import Json

_DESCRIBED_DEPTH = 3


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, on what `name` was meant to be; or nothing."""
    close = difflib.get_close_matches(name, list(known), n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(close)}?" if close else ""


class Parameters:
    """The JSON Schema of one method's parameters, whose references lead into `document`."""

    def __init__(self, schema: Json, document: Json) -> None:
        self._document = document
        self._schema = schema

    def described(self) -> Json:
        """`params` maps each name to a short account of its type."""
        shapes = self._shapes(self._schema)
        params = {
            name: self._type(value, _DESCRIBED_DEPTH)
            for shape in shapes
            for name, value in shape.get("properties", {}).items()
        }
        required = shapes[0].get("required") if len(shapes) == 1 else None
        return {"params": params} | ({"required": required} if required else {})

    def unknown(self, params: Json) -> list[str]:
        """A sentence for each parameter, at any depth, that Herdr would silently ignore."""
        return list(self._unknown(params, self._schema, ""))

    def fault(self, params: Json) -> str | None:
        """What is missing or has the wrong type, if anything."""
        from jsonschema import Draft202012Validator, exceptions  # slow to import

        validator = Draft202012Validator({"schemas": self._document["schemas"], "allOf": [self._schema]})
        error = exceptions.best_match(validator.iter_errors(params))
        if error is None:
            return None
        if error.validator == "required":
            problem = error.message
        else:  # the library's own message would repeat the whole value
            problem = f"expected {self._type(error.schema, _DESCRIBED_DEPTH)}"
        where = ".".join(map(str, error.absolute_path))
        return f"{where[:100]}: {problem}." if where else f"{problem}."

    def _resolved(self, schema: Any) -> Json:
        while isinstance(schema, dict) and "$ref" in schema:
            schema = _follow(schema["$ref"], self._document)
        return schema if isinstance(schema, dict) else {}

    def _shapes(self, schema: Any) -> list[Json]:
        """Each form that a value may take, other than null."""
        schema = self._resolved(schema)
        options = schema.get("oneOf") or schema.get("anyOf")
        if not options:
            return [] if schema.get("type") == "null" else [schema]
        shared = schema.get("properties")
        return [
            shape | {"properties": shared | shape.get("properties", {})} if shared else shape
            for option in options
            for shape in self._shapes(option)
        ]

    def _unknown(self, value: object, schema: Any, path: str) -> Iterator[str]:
        shapes = self._shapes(schema)
        if isinstance(value, list):
            items = {"anyOf": [shape["items"] for shape in shapes if "items" in shape]}
            for index, item in enumerate(value):
                yield from self._unknown(item, items, f"{path}{index}.")
        if not isinstance(value, dict):
            return
        shapes = [shape for shape in shapes if shape.get("type") == "object" and _tag_fits(shape, value)]
        if not shapes or any(shape.get("additionalProperties") not in (None, False) for shape in shapes):
            return  # free-form, such as `env`; or a wrong type, which `fault` reports
        known = {name: part for shape in shapes for name, part in shape.get("properties", {}).items()}
        for name, part in value.items():
            if name in known:
                yield from self._unknown(part, known[name], f"{path}{name}.")
            else:
                yield f"Unknown parameter {path}{name[:100]}.{suggest(name[:100], known)}"

    def _type(self, schema: Any, depth: int) -> str:
        forms = dict.fromkeys(self._form(shape, depth) for shape in self._shapes(schema))
        return " | ".join(forms) or "null"

    def _form(self, shape: Json, depth: int) -> str:
        if "const" in shape or "enum" in shape:
            return " | ".join(f"'{choice}'" for choice in shape.get("enum") or [shape.get("const")])
        if depth and shape.get("properties"):
            required = shape.get("required", ())
            fields = (
                f"{name}{'' if name in required else '?'}: {self._type(part, depth - 1)}"
                for name, part in shape["properties"].items()
            )
            return f"{{{', '.join(fields)}}}"
        if depth and "items" in shape:
            return f"[{self._type(shape['items'], depth - 1)}]"
        kinds = shape.get("type", "any")
        kind = kinds if isinstance(kinds, str) else " | ".join(kind for kind in kinds if kind != "null")
        return f"{kind} >= {shape['minimum']}" if shape.get("minimum") else kind


def _tag_fits(shape: Json, value: Json) -> bool:
    parts = shape.get("properties", {}).items()
    return all(
        value.get(name) == part["const"] for name, part in parts if part is not True and "const" in part
    )


def _follow(reference: str, document: Json) -> Any:
    found: Any = document
    for step in reference.removeprefix("#/").split("/"):
        found = found[step]
    return found


class ApiSchema:
    def __init__(self, text: str) -> None:
        """Raises ValueError unless `text` is a schema that we can read."""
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
