"""What the operator sees and does: commands, moderation, health, the log, webhooks."""

from gamelobby._admin._commands import text_of as text_of
from gamelobby._admin._diagnosis import diagnose as diagnose
from gamelobby._admin._diagnosis import diagnosis_text as diagnosis_text
from gamelobby._admin._listings import describe as describe
from gamelobby._admin._moderation import check_spares_proxies as check_spares_proxies
from gamelobby._admin._operations import Operations as Operations
from gamelobby._admin._parts import health as health
from gamelobby._admin._settings import AdminSettings as AdminSettings
from gamelobby._admin._webhook import Webhooks as Webhooks
