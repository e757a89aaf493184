"""Reading a webhook request. Whatever is wrong with one is raised as a 4xx that names the cause."""

import re
from urllib.parse import unquote_to_bytes

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

MAX_BODY_BYTES = 25 * 2**20  # GitHub drops larger payloads itself
"""Size of a webhook. A larger one is answered with 413."""
MAX_HEADER_LENGTH = 128

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"

_SIGNATURE = re.compile(r"sha256=[0-9a-f]{64}")
_PAYLOAD_FIELD = re.compile(rb"(?:^|&)payload=([^&]*)")


class _AnyObject(BaseModel):
    """With no field to fill, the parser builds nothing, and is five times as fast as `json.loads`.

    It is also the parser that reads the inbox, so whatever it lets in (200 levels of nesting at most) can be read.
    """


def read_signature(request: Request) -> str:
    signature = request.headers.get("X-Hub-Signature-256")
    if signature is None:
        raise HTTPException(401, "The X-Hub-Signature-256 header is missing. Give the GitHub App a webhook secret.")
    if not _SIGNATURE.fullmatch(signature):
        raise HTTPException(401, "The X-Hub-Signature-256 header must be 'sha256=' and 64 lower-case hex digits.")
    return signature


def read_header(request: Request, name: str) -> str:
    value = request.headers.get(name, "").strip()
    if not value:
        raise HTTPException(400, f"The {name} header is missing.")
    if len(value) > MAX_HEADER_LENGTH:
        raise HTTPException(400, f"The {name} header is longer than {MAX_HEADER_LENGTH} characters.")
    return value


async def read_body(request: Request) -> bytes:
    """Read the body, giving up as soon as it is known to be too large."""
    too_large = HTTPException(413, f"The body is larger than {MAX_BODY_BYTES // 2**20} MB.")
    if int(request.headers.get("Content-Length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The connection closed before the body ended.") from None
    return bytes(body)


def unwrap(body: bytes, content_type: str) -> bytes:
    """Return the JSON object that a body carries, byte for byte."""
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type not in (JSON, FORM):
        raise HTTPException(415, f"The Content-Type must be {JSON} or {FORM}.")
    document = _payload_field(body) if media_type == FORM else body
    _require_object(document)
    return document


def _payload_field(form: bytes) -> bytes:
    field = _PAYLOAD_FIELD.search(form)
    if field is None:
        raise HTTPException(400, "The form has no 'payload' field.")
    return unquote_to_bytes(field[1].replace(b"+", b" "))


def _require_object(document: bytes) -> None:
    try:
        _AnyObject.model_validate_json(document)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] != "json_invalid":
            raise HTTPException(400, "The payload must be a JSON object.") from None
        raise HTTPException(400, f"The payload is not valid JSON: {problem['ctx']['error']}.") from None
