"""
OpenMBU's messages for NAT traversal, as the master reads and writes them.

What the engine sends has no header after its type. What it is sent has the usual one,
which it does not check. Addresses are IPv4, and a surplus after a message is ignored.
"""

import socket
import struct
from enum import IntEnum

import attrs

from gamelobby.errors import MalformedDatagram
from gamelobby.torque._messages import PLAIN_STRINGS
from gamelobby.torque._messages import Type as TorqueType
from gamelobby.torque._wire import HEADER, pack_address

_Socket = tuple[str, int]

_ADDRESS = struct.Struct("<4sH")
_FLAGS_AND_KEY = struct.Struct("<BI")
_TICKET = struct.Struct("<H")


class Type(IntEnum):
    """A message's first byte."""

    CHALLENGE_REQUEST = 26
    PUNCH = 40
    PUNCH_ANSWER = 42
    JOIN_REQUEST = 46
    GUEST_IS_COMING = 48
    ACCEPTANCE = 50
    PUNCH_THIS_HOST = 52
    JOIN_REFUSED = 56
    PROXY_PING_REQUEST = 58
    PROXY_INFO_REQUEST = 62
    RELAY_REQUEST = 66
    GREET_THIS_RELAY = 68
    RELAY_READY = 72
    INVITE_REQUEST = 74
    INVITE_RESPONSE = 76


class Question(IntEnum):
    """What may be asked of a host by proxy. The value is the type that it is sent."""

    PING = TorqueType.PING_REQUEST
    GAME_INFO = TorqueType.GAME_INFO_REQUEST


class Role(IntEnum):
    """A side of a relay. The value is the one byte with which that side greets it."""

    ASKER = 0
    HOST = 1


class Refusal(IntEnum):
    """Why a join is refused. The engine ignores any other reason."""

    UNKNOWN_HOST = 0
    REJECTED = 1


@attrs.frozen
class ProxyRequest:
    """An asker wants the master to put a question to a host."""

    question: Question
    host: _Socket
    key: int


@attrs.frozen
class HostAnswer:
    """A host's answer to such a question. Its *body* is a bit stream, left unread."""

    question: Question
    key: int
    body: bytes


@attrs.frozen
class InviteRequest:
    """An asker wants the address of the game that has an invite code."""

    code: bytes = attrs.field(repr=False)


@attrs.frozen
class JoinRequest:
    """An asker wants to be introduced to a host. Port 0 means that it named none."""

    host: _Socket


@attrs.frozen
class Acceptance:
    """A host has heard that a guest is coming."""

    ticket: int


@attrs.frozen
class RelayRequest:
    """An asker's punches have failed, and it wants a relay to the host."""

    host: _Socket


Message = (
    ProxyRequest | HostAnswer | InviteRequest | JoinRequest | Acceptance | RelayRequest
)

# In all of these pairs, an answer's type is its request's plus two.
_ANSWER = 2
_ASKED_BY: dict[int, Question] = {
    Type.PROXY_PING_REQUEST: Question.PING,
    Type.PROXY_INFO_REQUEST: Question.GAME_INFO,
}
_ASKED_WITH = {question: kind for kind, question in _ASKED_BY.items()}
#: The first bytes of the datagrams that :func:`decode` may know.
FIRST_BYTES = frozenset(bytes([x]) for x in (*Type, *(q + _ANSWER for q in Question)))
#: The types with which two games shake hands: 26 and 32, and their answers.
HANDSHAKE = frozenset({26, 30, 32, 36})
#: A game that is still punching answers this from an address that it was given.
PUNCH = bytes([Type.PUNCH])
#: A game that is not yet connected connects to such an address if it sends this.
PUNCH_ANSWER = bytes([Type.PUNCH_ANSWER]) + bytes(4)


def decode(datagram: bytes) -> Message | None:
    """
    Return the message in *datagram*, or ``None`` if it is of another kind.

    :raises MalformedDatagram: If it is of one of these kinds, but cut short.
    """
    try:
        return _decode(datagram)
    except (IndexError, struct.error):
        raise MalformedDatagram("it ends too soon") from None


def _decode(datagram: bytes) -> Message | None:
    match kind := datagram[0]:
        case Type.PROXY_PING_REQUEST | Type.PROXY_INFO_REQUEST:
            _, key = _FLAGS_AND_KEY.unpack_from(datagram, 1 + _ADDRESS.size)
            return ProxyRequest(_ASKED_BY[kind], _address(datagram), key)
        case TorqueType.PING_RESPONSE | TorqueType.GAME_INFO_RESPONSE:
            _, flags, key = HEADER.unpack_from(datagram)
            # Plain strings are what the master's own polls ask for.
            if not flags & PLAIN_STRINGS:
                body = datagram[HEADER.size :]
                return HostAnswer(Question(kind - _ANSWER), key, body)
        case Type.INVITE_REQUEST:
            return InviteRequest(*struct.unpack_from(f"{datagram[1]}s", datagram, 2))
        case Type.JOIN_REQUEST:
            return JoinRequest(_address(datagram))
        case Type.ACCEPTANCE:
            return Acceptance(*_TICKET.unpack_from(datagram, 1))
        case Type.RELAY_REQUEST:
            return RelayRequest(_address(datagram))
    return None


def _address(datagram: bytes) -> _Socket:
    packed, port = _ADDRESS.unpack_from(datagram, 1)
    return socket.inet_ntoa(packed), port


def _header(kind: int) -> bytes:
    return HEADER.pack(kind, 0, 0)


def question(question: Question, key: int) -> bytes:
    """Ask a host as a player would, since players cannot read plain strings."""
    return HEADER.pack(question, 0, key)


def proxy_response(request: ProxyRequest, body: bytes) -> bytes:
    """Give an asker the *body* of a host's answer, under the asker's own key."""
    kind = _ASKED_WITH[request.question] + _ANSWER
    answer = HEADER.pack(request.question + _ANSWER, 0, request.key) + body
    return _header(kind) + pack_address(*request.host) + answer


def invite_response(host: _Socket | None) -> bytes:
    """Tell an asker where the game with its code is, or that there is none."""
    found = b"\1" + pack_address(*host) if host else b"\0"
    return _header(Type.INVITE_RESPONSE) + found


def punch_this_host(*sockets: _Socket) -> bytes:
    """Have an asker punch towards *sockets*, and take the first that punches back."""
    body = b"".join(pack_address(*each) for each in sockets)
    return _header(Type.PUNCH_THIS_HOST) + bytes([len(sockets)]) + body


def guest_is_coming(ticket: int, asker: _Socket) -> bytes:
    """Have a host start punching towards *asker*, and return *ticket*."""
    body = _TICKET.pack(ticket) + b"\1" + pack_address(*asker)
    return _header(Type.GUEST_IS_COMING) + body


def join_refused(refusal: Refusal) -> bytes:
    """Tell an asker that it will not be introduced."""
    return _header(Type.JOIN_REFUSED) + bytes([refusal])


def greet_this_relay(role: Role, relay: _Socket) -> bytes:
    """Have one side send *relay* its hello, which is the byte of its *role*."""
    return _header(Type.GREET_THIS_RELAY) + bytes([role]) + pack_address(*relay)


def relay_ready() -> bytes:
    """Have an asker connect to whoever sends this."""
    return _header(Type.RELAY_READY)
