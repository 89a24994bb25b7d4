"""Validating a call's arguments, as models and strict clients really send them.

Such a client fills in every argument, so "not given" arrives as null, `""`, `[]` or `0`, and models
often send an array or an object as JSON text.
"""

import json
from contextlib import suppress
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from herdr_mcp.contract.nesting import check_depth
from herdr_mcp.contract.results import Json, ToolError

Model = TypeVar("Model", bound=BaseModel)

# Annotate an optional text argument with this where the empty text means something, as a file's content.
MAY_BE_EMPTY = object()

# Our tools spell some things differently from one another, and models carry a name from one to the next.
# A name that a tool lacks stands for the first of these that it has. A tool may add its own `synonyms`.
_SYNONYMS = {
    "root": ("path", "folder", "project"),
    "project_root": ("root", "path", "folder", "project"),
    "folder": ("root", "path", "project"),
    "path": ("root", "folder", "project"),
    "max_bytes": ("max_output_bytes",),
    "max_output_bytes": ("max_bytes",),
    "wait_ms": ("timeout_ms",),
    "timeout_ms": ("wait_ms",),
    "workspace_id": ("workspace",),
    "pane_id": ("target", "agent"),
    "target": ("agent",),
    "agent": ("target",),
    "session_id": ("session",),
    "session": ("session_id",),
    "prompt": ("text",),
    "text": ("prompt",),
}


def validate(model: type[Model], arguments: Json) -> Model:
    """Check the arguments against a model, or raise `invalid_params` with each fault named."""
    try:
        return model.model_validate(_as_meant(model, arguments))
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)[:8]
        message = "; ".join(_describe_fault(item["type"], item["loc"], item["msg"]) for item in faults)
        raise ToolError("invalid_params", f"{message}.", hint=_accepted(model, faults[0]["loc"])) from None


def _accepted(model: type[BaseModel], location: tuple[int | str, ...]) -> str:
    """List the arguments of the object in which a fault lies."""
    field = model.model_fields.get(str(location[0])) if len(location) > 1 else None
    if inner := field and _model_in(field):
        return f"Accepted in {location[0]}: {', '.join(inner.model_fields)}."
    return f"Accepted: {', '.join(model.model_fields) or 'no arguments'}."


def _as_meant(model: type[BaseModel], arguments: Json) -> Json:
    """Decode what came as JSON text and drop what stands for "not given", at every depth."""
    meant = {}
    for name, value in _under_own_names(model, arguments).items():
        if (field := model.model_fields.get(name)) is None:
            meant[name] = value
            continue
        types = _types_in(field.annotation)
        inner = _model_in(field)
        if isinstance(value, str) and (inner or list in types):
            with suppress(ValueError):  # then pydantic says what was expected
                value = json.loads(check_depth(value)) if value.lstrip().startswith(("[", "{")) else value
        if _is_unused(field, inner, value):
            continue
        if inner and isinstance(value, list):
            value = [_as_meant(inner, item) if isinstance(item, dict) else item for item in value]
        elif inner and isinstance(value, dict):
            value = _as_meant(inner, value)
        meant[name] = value
    return meant


def _under_own_names(model: type[BaseModel], arguments: Json) -> Json:
    """Rename the arguments that are spelt as another tool spells them, unless both names were given."""
    renamed, fields = dict(arguments), model.model_fields
    for name in [name for name in arguments if name not in fields]:
        candidates = (getattr(model, "synonyms", {}).get(name), *_SYNONYMS.get(name, ()))
        own = next((candidate for candidate in candidates if candidate in fields), None)
        if own and own not in renamed:
            renamed[own] = renamed.pop(name)
    return renamed


def _types_in(annotation: Any) -> list[Any]:
    """List the parts of an annotation: `list[Step] | None` gives `list` and `Step`, among others."""
    origin = get_origin(annotation)
    if origin is Literal:
        return [Literal]
    return [origin or annotation, *(part for each in get_args(annotation) for part in _types_in(each))]


def _model_in(field: FieldInfo) -> type[BaseModel] | None:
    types = _types_in(field.annotation)
    return next((each for each in types if isinstance(each, type) and issubclass(each, BaseModel)), None)


def _is_unused(field: FieldInfo, inner: type[BaseModel] | None, value: object) -> bool:
    if value is None:
        return True
    if field.is_required() or isinstance(value, bool):
        return False
    if value in ("", []):
        return MAY_BE_EMPTY not in field.metadata
    if value == 0:
        return any(getattr(limit, "ge", 0) > 0 for limit in field.metadata)
    if inner and isinstance(value, dict):
        # An object whose required parts are blank names nothing. One without such parts asks for defaults.
        return not any(value.values()) and any(part.is_required() for part in inner.model_fields.values())
    return False


def _describe_fault(kind: str, location: tuple[int | str, ...], text: str) -> str:
    name = ".".join(map(str, location))[:100] or "arguments"
    if kind == "extra_forbidden":
        return f"Unknown argument {name}"
    return f"{name} is required" if kind == "missing" else f"{name}: {text.removeprefix('Value error, ')}"
