"""The admin commands that say who may use ``/moderate``."""

import hashlib
from urllib.parse import urlsplit

from twisted.logger import Logger

from gamelobby._admin._commands import LOG_LINE, Command, answer_of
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


class Invitations:
    """The commands ``invite`` and ``uninvite``, and the check of a secret."""

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._invited = lobby.guard.invitations

    def commands(self) -> dict[str, Command]:
        return {"invite": self._invite, "uninvite": self._uninvite}

    def holder_of(self, secret: bytes) -> str | None:
        """Return the name of the moderator who has this secret, if any has."""
        invitation = self._invited.find(_hash(secret))
        return invitation.name if invitation else None

    def _invite(self, name: str) -> Answer:
        lobby, name = self._lobby, readable(" ".join(name.split()))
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
        self._invited.add(Invitation(name, _hash(secret.encode()), lobby.wall()))
        # The usual line would quote the answer.
        _log.info(LOG_LINE, answer=f"invited {name}", command=f"invite {name}")
        url = f"{lobby.site_url}/moderate#{secret}"
        return answer_of(url, name=name, url=url)

    def _uninvite(self, name: str) -> Answer:
        if (invitation := self._invited.get(name)) is None:
            raise CommandError(f"{name} is not invited; status lists the moderators")
        self._invited.withdraw(name)
        return answer_of(f"uninvited {invitation.name}", name=invitation.name)
