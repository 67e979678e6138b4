"""Browsers: links over WebSocket, the JavaScript client, and a game's own pages."""

from gamelobby.potato._websocket._files import ClientScript, GamePages
from gamelobby.potato._websocket._links import WebSocketLinks
from gamelobby.potato._websocket._upgrade import UpgradeResource

__all__ = ["ClientScript", "GamePages", "UpgradeResource", "WebSocketLinks"]
