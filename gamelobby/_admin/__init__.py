"""What the operator sees and does: commands, moderation, health, the log, webhooks."""

from gamelobby._admin._commands import text_of
from gamelobby._admin._diagnosis import diagnose, diagnosis_text
from gamelobby._admin._health import health
from gamelobby._admin._listings import describe
from gamelobby._admin._moderation import check_spares_proxies
from gamelobby._admin._operations import Operations
from gamelobby._admin._settings import AdminSettings

__all__ = [
    "AdminSettings",
    "Operations",
    "check_spares_proxies",
    "describe",
    "diagnose",
    "diagnosis_text",
    "health",
    "text_of",
]
