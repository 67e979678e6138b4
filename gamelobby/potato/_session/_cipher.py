"""Sealing and opening a session's datagrams."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gamelobby.errors import MalformedDatagram
from gamelobby.potato._session._wire import (
    COUNTER,
    FROM_CLIENT,
    FROM_SERVER,
    NONCE,
    SEALED,
    TOKEN_BYTES,
)

_KEY_BYTES = 16
# A datagram is still taken after this many later ones have overtaken it.
_WINDOW = 128
_WINDOW_MASK = 2**_WINDOW - 1


class Cipher:
    """
    One end's keys, with its counter and its record of the other end's counters.

    :param secret: What the client chose.
    :param salt: What the server chose. It makes the keys new even if the secret is not.
    :param kind: The first byte of what this end sends.
    :ivar token: What the session's datagrams are known by.
    """

    def __init__(self, secret: bytes, salt: bytes, kind: int) -> None:
        def derive(purpose: bytes, size: int) -> bytes:
            return HKDF(SHA256(), size, salt, b"potato " + purpose).derive(secret)

        keys = {
            FROM_CLIENT: AESGCM(derive(b"client", _KEY_BYTES)),
            FROM_SERVER: AESGCM(derive(b"server", _KEY_BYTES)),
        }
        self.token = derive(b"token", TOKEN_BYTES)
        self._encrypt = keys.pop(kind).encrypt
        self._decrypt = keys.popitem()[1].decrypt
        self._head = bytes([kind]) + self.token
        self._sent = self._highest = 0
        # Bit n is set if the counter that is n below the highest has been taken.
        self._taken = 1

    def seal(self, payload: bytes) -> bytes:
        """Return the next datagram."""
        self._sent += 1
        head = self._head + self._sent.to_bytes(8)
        return head + self._encrypt(head[NONCE], payload, None)

    def open(self, datagram: bytes) -> bytes | None:
        """
        Return a datagram's payload, or ``None`` if it is repeated or too late.

        :raises MalformedDatagram: If it is forged or altered.
        """
        try:
            payload = self._decrypt(datagram[NONCE], datagram[SEALED:], None)
        except InvalidTag:
            raise MalformedDatagram("its seal is broken") from None
        ahead = int.from_bytes(datagram[COUNTER]) - self._highest
        if ahead > 0:
            self._highest += ahead
            kept = self._taken << ahead if ahead < _WINDOW else 0
            self._taken = (kept | 1) & _WINDOW_MASK
        elif -ahead < _WINDOW and not self._taken >> -ahead & 1:
            self._taken |= 1 << -ahead
        else:
            return None
        return payload
