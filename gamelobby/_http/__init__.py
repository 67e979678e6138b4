"""The one HTTP client, for level downloads, ``gamelobby why`` and webhooks."""

from gamelobby._http._client import request as request
from gamelobby._http._response import Interrupted as Interrupted
from gamelobby._http._response import NotConnected as NotConnected
from gamelobby._http._response import RequestFailed as RequestFailed
from gamelobby._http._response import Response as Response
