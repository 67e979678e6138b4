"""
Screening a request's head, which is its first line and its header fields.

Twisted parses only heads that have passed through here. It would accept a body of
any size, and it can make a megabyte of objects from 16 KiB of query or of headers.
It also knows neither absolute targets nor a list in the Connection field.
"""

import re
from typing import NamedTuple

from gamelobby.web._errors import HTTPError

MAX_HEAD_BYTES = 16 * 1024
_MAX_TARGET_BYTES = 8000
# This counts path segments and query parameters together.
_MAX_TARGET_PARTS = 64
_MAX_FIELDS = 100
# Twisted keeps the first 10,000 field names that it sees, for good.
_MAX_NAME_BYTES = 100

# Every TLS connection begins with this byte.
_TLS_HANDSHAKE = b"\x16"
_TOKEN = rb"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_REQUEST_LINE = re.compile(rb"(%b) ([!-~]+) HTTP/(\d)\.(\d)" % _TOKEN)
_FIELD = re.compile(rb"(%b):([^\0\r\n]*)" % _TOKEN)
_ABSOLUTE = re.compile(rb"(?i)https?://([^/?#@]+)(?:/|(?=\?)|$)(.*)")
_CLOSE = re.compile(rb"(?i)(?:^|[\s,])close(?:$|[\s,])")

# The values of each field, by its name in lower case.
_Fields = dict[bytes, list[bytes]]


class Refusal(NamedTuple):
    """The status for a head that is not acceptable, and a clause that says why."""

    code: int
    why: str


def is_hopeless(start: bytes) -> bool:
    """Say whether an unfinished head can be refused without waiting for the rest."""
    return len(start) > MAX_HEAD_BYTES or start.startswith(_TLS_HANDSHAKE)


def screen(head: bytes) -> tuple[bytes, Refusal | None]:
    """
    Return a head that is safe for Twisted to parse, and any reason to refuse it.

    A head that cannot be understood is replaced by a stand-in, so that its refusal
    is counted, noted and answered like any other. After a refusal the connection
    closes, since nobody knows where the next request would begin.

    :param head: What came before the blank line, or as much as has come if that is
        already hopeless.
    """
    try:
        first, fields = _parse(head)
        refusal = _remove_framing(fields)
    except HTTPError as error:
        first, fields = _stand_in(head)
        refusal = Refusal(error.code, str(error))
    if refusal or any(map(_CLOSE.search, fields.get(b"connection", ()))):
        fields[b"connection"] = [b"close"]
    lines = [name + b":" + value for name in fields for value in fields[name]]
    return b"\r\n".join([first, *lines, b"", b""]), refusal


def _parse(head: bytes) -> tuple[bytes, _Fields]:
    """Return the first line, with its target as a path, and the fields."""
    if head.startswith(_TLS_HANDSHAKE):
        raise HTTPError(400, "it is HTTPS, on a port for plain HTTP")
    first, *lines = head.split(b"\r\n", _MAX_FIELDS + 1)
    parts = sum(map(first.count, b"/&;"))
    if len(first) > _MAX_TARGET_BYTES or parts > _MAX_TARGET_PARTS:
        raise HTTPError(414, "its URL is too long")
    if len(head) > MAX_HEAD_BYTES or len(lines) > _MAX_FIELDS:
        raise HTTPError(431, "its headers are too large")
    if not (request_line := _REQUEST_LINE.fullmatch(first)):
        raise HTTPError(400, "its first line is malformed")
    method, target, major, minor = request_line.groups()
    if major != b"1":
        raise HTTPError(505, "it is not HTTP/1")

    fields = _parse_fields(lines)
    if absolute := _ABSOLUTE.fullmatch(target):
        fields[b"host"], target = [absolute[1]], b"/" + absolute[2]
    elif (method, target) == (b"OPTIONS", b"*"):
        target = b"/"  # It asks about the whole site, for which the root can answer.
    elif not target.startswith(b"/"):
        raise HTTPError(400, "its URL is malformed")
    return b"%b %b HTTP/1.%b" % (method, target, min(minor, b"1")), fields


def _parse_fields(lines: list[bytes]) -> _Fields:
    fields: _Fields = {}
    for line in lines:
        if not (field := _FIELD.fullmatch(line)):
            raise HTTPError(400, "a header is malformed")
        if len(field[1]) > _MAX_NAME_BYTES:
            raise HTTPError(431, "a header's name is too long")
        fields.setdefault(field[1].lower(), []).append(field[2].strip(b" \t"))
    if len(fields.get(b"host", ())) > 1:
        raise HTTPError(400, "it has two Host headers")
    return fields


def _remove_framing(fields: _Fields) -> Refusal | None:
    """Take out the fields that announce a body. If there is one, refuse it."""
    lengths = fields.pop(b"content-length", [])
    codings = fields.pop(b"transfer-encoding", [])
    fields.pop(b"expect", None)
    if not all(length.isdigit() for length in lengths):
        return Refusal(400, "its Content-Length is not a number")
    if codings or b"".join(lengths).strip(b"0"):
        return Refusal(413, "it has a body")
    return None


def _stand_in(head: bytes) -> tuple[bytes, _Fields]:
    """Keep only what decides the form of the refusal: no body, a page or JSON."""
    method = b"HEAD" if head.startswith(b"HEAD ") else b"GET"
    fields = {b"accept": [b"text/html"]} if b"text/html" in head else {}
    return method + b" / HTTP/1.1", fields
