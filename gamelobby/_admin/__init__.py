"""What the operator sees and does: commands, the log, health, diagnosis, a webhook."""

from gamelobby._admin._commands import text_of
from gamelobby._admin._diagnosis import diagnose, diagnosis_text
from gamelobby._admin._health import health
from gamelobby._admin._listings import describe
from gamelobby._admin._operations import Operations
from gamelobby._admin._settings import AdminSettings
from gamelobby._admin._socket import is_drain, socket_path

__all__ = [
    "AdminSettings",
    "Operations",
    "describe",
    "diagnose",
    "diagnosis_text",
    "health",
    "is_drain",
    "socket_path",
    "text_of",
]
