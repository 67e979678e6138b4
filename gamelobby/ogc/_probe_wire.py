"""
BomberClone's own probe, which its browser sends to each host. It is no part of OGC.

A request and its answer have the same 66 bytes.
"""

import struct

import attrs

from gamelobby.errors import MalformedDatagram

#: The first byte of both. No OGC message starts with it.
FIRST_BYTE = b"\1"
#: This much of a game's name is the same in an answer and in ``GAME``.
NAME_BYTES = 31

# The type, flags, a serial number and the length; a timestamp, which a host returns
# unchanged; two counts of players, the name and the version; and two more flags.
_LAYOUT = struct.Struct("<cB2xH I 2x32s20s xB")
# A host drops a datagram whose flags name the other IP version.
_IPV6 = 2
# A host answers only if the last byte is this.
_REQUEST = 0xFF


@attrs.frozen
class ProbeAnswer:
    """
    A host's answer. Its count of players is left out, since the game adds one each
    time that a player repeats the request to join.
    """

    key: int
    name: bytes


def request(key: int, ipv6: bool) -> bytes:
    """Ask a host to return *key*. *ipv6* is its own mode, whatever the way there."""
    return _LAYOUT.pack(FIRST_BYTE, _IPV6 * ipv6, _LAYOUT.size, key, b"", b"", _REQUEST)


def decode(datagram: bytes) -> ProbeAnswer:
    """Read a host's answer, or raise ``MalformedDatagram``."""
    if len(datagram) == _LAYOUT.size:
        _, _, _, key, name, version, _ = _LAYOUT.unpack(datagram)
        # Without a version it is our own request, which something has sent back.
        if version[0]:
            return ProbeAnswer(key, name.partition(b"\0")[0][:NAME_BYTES])
    raise MalformedDatagram("it is neither a command nor BomberClone's answer")
