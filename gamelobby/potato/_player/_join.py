"""Getting a seat: the handshake, the request, and the hop to another node."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from random import SystemRandom
from typing import Any

import msgspec

from gamelobby.errors import Disconnected, MalformedDatagram
from gamelobby.levels import Level, LevelCache
from gamelobby.net import ClientSocket, parse_host, scope_of
from gamelobby.potato import _records as records
from gamelobby.potato import _session as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._player._loading import Loader
from gamelobby.potato._player._news import News
from gamelobby.potato._player._plain import PlainClient, send_quit
from gamelobby.potato._player._player import Player, disconnected
from gamelobby.potato._player._session import SessionClient

_REPEAT_SECONDS = 0.5


async def join(
    reactor: Any,
    host: str,
    port: int = wire.DEFAULT_PORT,
    *,
    nick: str,
    room: str | None = None,
    options: Mapping[str, str] | None = None,
    ticket: str | None = None,
    resume: float = 0,
    cache: LevelCache | None = None,
    levels_url: str | None = None,
    on_level: Callable[[Level], object] = lambda level: None,
    on_state: Callable[[Any], object] = lambda state: None,
    on_message: Callable[[Any], object] = lambda data: None,
    progress: Callable[[int, int | None], object] = lambda done, total: None,
    rate: float = 60,
    timeout: float = 15,
) -> Player:
    """
    Join a game, and return once it has admitted us. Levels then load by themselves.

    :param room: A room's code, or :data:`NEW_PRIVATE_ROOM`. By default, any public one.
    :param options: Up to 4 KiB of text for the world, such as a password.
    :param ticket: An earlier :attr:`Player.ticket`, to take that seat over if it is
        still there.
    :param resume: Seconds for which the seat should be held after *timeout*.
    :param levels_url: The folder that holds ``NAME.zip``, overriding the server.
    :param on_level: Called with each level before READY is sent. It may be async.
    :param on_state: Called with each state.
    :param on_message: Called with each message from the room.
    :param progress: As for :meth:`.LevelCache.fetch`.
    :param rate: How often a second the controls and the messages may go out.
    :param timeout: Seconds of silence after which to give up, now or later.
    :raises ValueError: If the options are not text, or are too long.
    :raises Disconnected: If the server refuses, or if it gives no session and there is
        a room or an option to tell it.
    :raises Unreachable: If it does not answer.
    """
    request = _request(nick, room or "", dict(options or {}), ticket or "", resume)
    while True:
        socket = ClientSocket(reactor, bytes)
        await socket.connect(host, port)
        try:
            link, answer = await _ask(reactor, socket, request, rate, timeout)
        except BaseException:
            await socket.close()
            raise
        if isinstance(answer, records.Accept):
            cache = cache or LevelCache(reactor)
            loader = Loader(cache, socket.server, levels_url, progress, on_level)
            return Player(
                reactor, socket, link, answer, loader, on_state, on_message, timeout
            )
        link.close(socket.close, tell_server=False)
        await socket.close()
        host, port = _next_node(answer, request, socket.server[0])
        request = msgspec.structs.replace(request, redirected=True)


def _request(
    nick: str, room: str, options: dict[str, str], ticket: str, resume: float
) -> records.Connect:
    for key, value in options.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise ValueError(f"the option {key!r} and its value must be text")
    if not records.options_fit(options):
        raise ValueError(f"the options have more than {records.MAX_OPTIONS} bytes")
    if not 0 <= resume < math.inf:
        raise ValueError(f"resume must be a number of seconds, not {resume}")
    nick = wire.shortened(nick.strip(), wire.NICK_BYTES)
    return records.Connect(nick, room.strip(), options, ticket, resume)


def _next_node(answer: News, request: records.Connect, here: str) -> tuple[str, int]:
    """Return where a server has sent us, or raise why it gave us no seat."""
    if isinstance(answer, records.Quit):
        raise disconnected(answer.reason)
    if isinstance(answer, records.Redirect) and not request.redirected:
        with suppress(ValueError):
            host = parse_host(answer.host)
            # A server must not be able to aim us at our own machine or network.
            if answer.port and scope_of(host) >= scope_of(parse_host(here)):
                return host, answer.port
    raise Disconnected("the server sent us on to somewhere that we will not go")


async def _ask(
    reactor: Any,
    socket: ClientSocket[bytes],
    request: records.Connect,
    rate: float,
    timeout: float,
) -> tuple[PlainClient | SessionClient, News]:
    """Return a link to the socket's server, and its answer to *request*."""
    answers: list[News] = []

    def hear(answer: News) -> None:
        answers.append(answer)
        socket.wake()

    try:
        outcome = await _shake_hands(socket, request.nick, timeout)
        if isinstance(outcome, wire.Accept):
            if request.options or request.room:
                raise Disconnected("this server has no rooms and no sessions")
            accept = records.Accept(outcome.id, outcome.nick)
            return PlainClient(reactor, socket, accept, rate, hear), accept
    except BaseException:
        send_quit(socket)
        raise
    link = SessionClient(reactor, socket, outcome, rate, hear)
    socket.deliver = link.hear
    link.start(request)
    try:
        if not await socket.wait(timeout):
            raise socket.silence()
    except BaseException:
        link.abandon()
        raise
    return link, answers[0]


async def _shake_hands(
    socket: ClientSocket[bytes], nick: str, timeout: float
) -> session.Cipher | wire.Accept:
    """Return a session's keys, or the ACCEPT of a server that gives no sessions."""
    handshake = session.ClientHandshake(SystemRandom())
    # This is repeated: CONNECT at first, and then our answer to the challenge.
    question = connect = wire.encode(wire.Connect(nick, secure=True))
    outcomes: list[session.Cipher | wire.Accept | wire.Quit] = []

    def hear(datagram: bytes, sender: object) -> None:
        nonlocal question
        with suppress(MalformedDatagram):
            if datagram[:1] == bytes([session.WELCOME]):
                outcomes.append(handshake.cipher(datagram))
            elif question is not connect:
                return
            elif datagram[:1] == bytes([session.CHALLENGE]):
                socket.send(question := handshake.answer(datagram))
            elif isinstance(frame := wire.decode(datagram), wire.Ping):
                socket.send(wire.pong(datagram))
            elif isinstance(frame, wire.Accept | wire.Quit):
                outcomes.append(frame)
        if outcomes:
            socket.wake()

    socket.deliver = hear
    await socket.insist(lambda: socket.send(question), _REPEAT_SECONDS, timeout)
    if isinstance(outcomes[0], wire.Quit):
        raise disconnected(outcomes[0].reason)
    return outcomes[0]
