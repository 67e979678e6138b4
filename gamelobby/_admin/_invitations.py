"""The admin commands that say who may use ``/moderate``."""

import hashlib
from urllib.parse import urlsplit

from twisted.logger import Logger

from gamelobby._admin._commands import LOG_LINE, answer_of
from gamelobby._guard import Invitation, is_canonical, is_loopback
from gamelobby.errors import CommandError
from gamelobby.interfaces import Answer
from gamelobby.lobby import Lobby
from gamelobby.text import name_key, readable

_log = Logger("gamelobby.admin")

# A secret is too long to guess, so its hash needs neither salt nor slowness.
_SECRET_BYTES = 20


def _hash(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def holder_of(lobby: Lobby, secret: bytes) -> str | None:
    """Return the name of the moderator who has this secret, if any has."""
    invitation = lobby.guard.invitations.find(_hash(secret))
    return invitation.name if invitation else None


def invite(lobby: Lobby, name: str) -> Answer:
    name = readable(" ".join(name.split()))
    if not name_key(name):
        raise CommandError("give a name with at least one visible character")
    site = urlsplit(lobby.site_url or "")
    host = site.hostname or ""
    is_local = host == "localhost" or (is_canonical(host) and is_loopback(host))
    if site.scheme != "https" and not is_local:
        raise CommandError(
            "the link holds a secret, so --site-url must be HTTPS or on loopback"
        )
    secret = lobby.random.randbytes(_SECRET_BYTES).hex()
    lobby.guard.invitations.add(Invitation(name, _hash(secret.encode()), lobby.wall()))
    # The usual line would quote the answer.
    _log.info(LOG_LINE, answer=f"invited {name}", command=f"invite {name}")
    url = f"{lobby.site_url}/moderate#{secret}"
    return answer_of(url, name=name, url=url)


def uninvite(lobby: Lobby, name: str) -> Answer:
    if (invitation := lobby.guard.invitations.get(name)) is None:
        raise CommandError(f"{name} is not invited; status lists the moderators")
    lobby.guard.invitations.lift(name)
    return answer_of(f"uninvited {invitation.name}", name=invitation.name)
