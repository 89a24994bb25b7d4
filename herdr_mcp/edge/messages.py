"""Reading what a request carries, and refusing it."""

import json
from collections.abc import Mapping
from urllib.parse import parse_qsl

from herdr_mcp.contract.nesting import check_depth
from herdr_mcp.contract.results import Json
from herdr_mcp.edge.ports import Response, json_response

MAX_FORM_BYTES = 64 * 1024
MAX_FORM_FIELDS = 64
NO_STORE = {"cache-control": "no-store"}


class Refusal(Exception):
    """Ends a request with `{ok: false, code, message}`, plus `details`."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        headers: Mapping[str, str] | None = None,
        **details: object,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.headers = {**NO_STORE, **(headers or {})}
        self.details = details

    def response(self) -> Response:
        payload = {"ok": False, "code": self.code, "message": self.message, **self.details}
        return json_response(self.status, payload, self.headers)

    def oauth_fields(self) -> dict[str, str]:
        """Give the refusal as OAuth's `error` and `error_description`."""
        # RFC 6749 §5.2 allows printable ASCII without quotes or backslashes.
        plain = "".join(char if " " <= char <= "~" and char not in '"\\' else "?" for char in self.message)
        return {"error": self.code, "error_description": plain}

    def oauth_response(self) -> Response:
        return json_response(self.status, self.oauth_fields() | self.details, self.headers)


def invalid_request(message: str) -> Refusal:
    return Refusal(400, "invalid_request", message)


def _check_size(data: str | bytes) -> None:
    if len(data) > MAX_FORM_BYTES:
        raise Refusal(413, "request_too_large", f"The body is over {MAX_FORM_BYTES} bytes.")


def parse_form(data: str | bytes) -> dict[str, str]:
    """Parse a query or a form. An empty value counts as absent and none may be repeated (RFC 6749 §3.1)."""
    _check_size(data)
    try:
        text = data.decode() if isinstance(data, bytes) else data.encode().decode()
        pairs = parse_qsl(text, errors="strict", max_num_fields=MAX_FORM_FIELDS)
    except ValueError:
        raise invalid_request(f"The parameters must be UTF-8, and at most {MAX_FORM_FIELDS}.") from None
    form: dict[str, str] = {}
    for name, value in pairs:
        if form.setdefault(name, value) != value:
            raise invalid_request(f"The parameter {as_label(name, 40)} is given twice.")
    return form


def required(form: Mapping[str, str], name: str) -> str:
    """Return a form's parameter, or refuse the request."""
    if name not in form:
        raise invalid_request(f"The parameter {name} is missing.")
    return form[name]


def parse_object(body: bytes, *, code: str = "invalid_request") -> Json:
    """Read a body as a JSON object of bounded size and depth, or refuse it with `code`."""
    _check_size(body)
    try:
        data = json.loads(check_depth(body.decode("utf-8-sig")))
    except ValueError:
        data = None
    if not isinstance(data, dict):
        raise Refusal(400, code, "The body must be a JSON object.")
    return data


def text_field(data: Json, name: str) -> str:
    """Return a field that is one short line of text, or refuse the request."""
    value = data.get(name)
    if not isinstance(value, str) or not value.isprintable() or not 0 < len(value) <= 200:
        raise invalid_request(f"{name} must be one line of text, of at most 200 characters.")
    return value


def list_field(data: Json, name: str, *, most: int = 100) -> list[str] | None:
    """Read a list of text, or None when it is absent.

    An empty one is refused, so that "none" is never taken for "all".
    """
    items = data.get(name)
    if items is None:
        return None
    if not isinstance(items, list) or not 0 < len(items) <= most:
        raise invalid_request(f"{name} must be a list of 1 to {most} items.")
    if not all(isinstance(item, str) and item and "\0" not in item for item in items):
        raise invalid_request(f"Each item of {name} must be text.")
    return list(dict.fromkeys(items))


def as_label(text: str, longest: int) -> str:
    """Give a stranger's words as one short line, with nothing that could move or reorder other text."""
    line = " ".join(text.split())
    if len(line) > longest:
        line = line[: longest - 1] + "…"
    return "".join(char if char.isprintable() else "\ufffd" for char in line)
