"""Reading a Worker's multipart upload, and the checks that Cloudflare's API makes on it."""

import json
from email.parser import BytesHeaderParser
from typing import NamedTuple

MODULE_TYPES = {"text/x-python", "text/plain", "application/octet-stream", "application/javascript+module"}
BINDING_FIELDS = {
    "durable_object_namespace": "class_name",
    "plain_text": "text",
    "secret_text": "text",
    "r2_bucket": "bucket_name",
}


class Refused(Exception):
    def __init__(self, status, code, message, headers=None):
        self.status, self.code, self.message, self.headers = status, code, message, headers or {}


class Upload(NamedTuple):
    metadata: dict
    parts: dict  # file name: (content type, bytes)


def parse_upload(body, boundary):
    *sections, end = (b"\r\n" + body).split(b"\r\n--" + boundary.encode())[1:] or [b""]
    if end.strip() != b"--":
        raise Refused(400, 10001, "Could not read content for the multipart body")
    metadata, parts = None, {}
    for section in sections:
        head, _, data = section.removeprefix(b"\r\n").partition(b"\r\n\r\n")
        headers = BytesHeaderParser().parsebytes(head)
        if headers.get_param("name", header="content-disposition") == "metadata":
            metadata = json.loads(data)
        else:
            parts[headers.get_filename()] = (headers["content-type"], data)
    if metadata is None:
        raise Refused(400, 10021, "The metadata part is missing")
    return Upload(metadata, parts)


def check_upload(upload, buckets):
    metadata, parts = upload
    if sum(len(data) for _, data in parts.values()) > 3_000_000:
        raise Refused(413, 10027, "Your Worker exceeded the size limit")
    if unknown := {kind for kind, _ in parts.values()} - MODULE_TYPES:
        raise Refused(400, 10021, f"Unsupported module content type {unknown}")
    if parts.get(metadata.get("main_module"), [None])[0] != "text/x-python":
        raise Refused(400, 10021, f"No such module: {metadata.get('main_module')}")
    if "python_workers" not in metadata.get("compatibility_flags", ()):
        raise Refused(400, 10021, "The python_workers compatibility flag is required to use Python.")
    if "exports" in metadata and "migrations" in metadata:
        raise Refused(400, 100402, "exports and migrations can't be used together")
    if "cpu_ms" in metadata.get("limits", ()):
        raise Refused(400, 100328, "CPU limits are not supported for the Free plan.")
    bindings = metadata.get("bindings", [])
    if len({binding["name"] for binding in bindings}) < len(bindings):
        raise Refused(400, 10021, "Binding names must be unique")
    for binding in bindings:
        if not isinstance(binding.get(BINDING_FIELDS.get(binding["type"])), str):
            raise Refused(400, 10021, f"Invalid binding {binding['name']}")
        if binding["type"] == "r2_bucket" and binding["bucket_name"] not in buckets:
            raise Refused(400, 10085, f"R2 bucket '{binding['bucket_name']}' not found.")
        if binding["type"] == "durable_object_namespace":
            declared = metadata.get("exports", {}).get(binding["class_name"])
            if declared != {"type": "durable-object", "storage": "sqlite"}:
                raise Refused(400, 10061, f"Class '{binding['class_name']}' is not a SQLite Durable Object")
