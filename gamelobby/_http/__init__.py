"""The one HTTP client, for level downloads, ``gamelobby why`` and webhooks."""

from gamelobby._http._client import request
from gamelobby._http._errors import BadURL, Interrupted, NotConnected, RequestFailed
from gamelobby._http._response import Response

__all__ = [
    "BadURL",
    "Interrupted",
    "NotConnected",
    "RequestFailed",
    "Response",
    "request",
]
