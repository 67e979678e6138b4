"""Links to clients that know only the published frames."""

from collections import deque
from functools import lru_cache
from typing import Any

from gamelobby.levels import level_key, level_url
from gamelobby.net import DatagramServer, Peer, Socket, join_host_port
from gamelobby.potato import _records as records
from gamelobby.potato import _wire as wire
from gamelobby.potato._link import Link
from gamelobby.potato._records import STATE, STATE_HEAD, Record
from gamelobby.potato._rooms import NO_PONG, Door, Game, Unseated
from gamelobby.registry import HOSTED

# Clients that have not answered PING. A real one does so within a round trip.
_MAX_UNPROVEN = 4096
_SECRET_BYTES = 16
# The frames that an unproven client may save up, and how often it is PINGed with them.
_MAX_CREDIT = 60
_PROOF_SECONDS = 0.5
_MAX_LEVEL_WAIT = 8

# These are looked up for every datagram, and an enum's members are slow to find.
_PING = wire.Command.PING.value
_CONTROLLER = wire.Command.CONTROLLER.value
_GAMESTATE = wire.Command.GAMESTATE.value

# The same JOIN or PART goes to everyone in a room.
_frame_of = lru_cache(4096)(wire.encode)


class PlainLink(Link):
    """
    A client that is known by its address and port.

    Until it is *proven*, by answering our PING, that address may be forged. So it is
    sent only a few frames for each that it sends, and has no seat.

    :ivar early_id: The id that it was told before its proof, until it has a seat.
    """

    kind = "plain"
    plain = True

    def __init__(
        self,
        server: DatagramServer[Any],
        game: Game,
        table: dict[Socket, "PlainLink"],
        peer: Peer,
        request: records.Connect,
    ) -> None:
        super().__init__(peer, game.new_outbox())
        self.request = request
        self.unread: deque[Record] = deque(maxlen=2)
        self.proven = False
        self.early_id = self.credit = 0
        self._server = server
        self._lobby = game.lobby
        self._table = table
        table[peer.socket] = self
        secret = game.lobby.random.randbytes(_SECRET_BYTES)
        self._secret = secret.ljust(wire.DATA_BYTES, b"\0")
        self._rtt: float | None = None
        self._pinged_at = 0.0
        # The ACCEPT and the level that it was last sent.
        self._accept = b""
        self._level: records.Level | None = None
        # Whether it has said READY to that level. If not, when to repeat LEVEL.
        self._is_ready = False
        self._level_due = self._level_wait = 0.0
        # Whether the level was replaced by one of the same name. A client repeats READY
        # to get the roster, so its next may still mean the old one.
        self._outdated = False

    @property
    def rtt(self) -> float | None:
        return self._rtt

    def next_record(self) -> Record | None:
        return self.unread.popleft() if self.unread else None

    # Sending

    def send_record(self, record: Record) -> None:
        match record:
            case records.Accept(id, nick, room):
                frame = wire.encode(wire.Accept(nick, id, self.request.room and room))
                if frame != self._accept:
                    self._accept = frame
                    self.write(frame)
            case records.Level():
                self._begin_round(record)
            case records.Join(id, nick):
                self.write(_frame_of(wire.Join(nick, id)))
            case records.Part(id):
                self.write(_frame_of(wire.Part(id)))
            case records.Quit(reason):
                self.write(wire.encode(wire.Quit(reason)))

    def send_state(self, state: bytes) -> None:
        view = state[STATE_HEAD.size :]
        if state[0] == STATE and len(view) <= wire.DATA_BYTES:
            self._server.send(self.peer, wire.frame(_GAMESTATE, 1, view))
        else:
            self.fault = "this game's state is too large for your client"

    def ping(self) -> None:
        self._pinged_at = self._lobby.reactor.seconds()
        self.write(wire.encode(wire.Ping(self._secret)))

    def flush(self) -> None:
        if self._is_ready and self.proven:
            return
        now = self._lobby.reactor.seconds()
        if not self.proven:
            if self.credit and now - self._pinged_at >= _PROOF_SECONDS:
                self.ping()
        elif self._level and now >= self._level_due:
            self._level_wait = min(2 * self._level_wait, _MAX_LEVEL_WAIT)
            self._level_due += self._level_wait
            self._send_level()

    def close(self, last: Record) -> None:
        if not self.ended:
            self.send_record(last)
            self._forget()

    def end(self) -> None:
        if not (self.ended or self.proven):
            self._server.explain(self.peer, "CONNECT", NO_PONG)
        self._forget()

    def _forget(self) -> None:
        if not self.ended:
            self.ended = True
            del self._table[self.peer.socket]

    def write(self, frame: bytes) -> None:
        """Send a frame, unless the client is unproven and has not earned one."""
        if (self.proven or self.credit) and not self.ended:
            self.credit = max(0, self.credit - 1)
            self._server.send(self.peer, frame)

    def repeat_welcome(self) -> None:
        """Send ACCEPT and LEVEL again, if they have been sent."""
        if self._accept:
            self.write(self._accept)
            self._send_level()

    # Levels

    def _begin_round(self, level: records.Level) -> None:
        old, self._level = self._level, level
        if (
            old
            and self.early_id
            and old.sha256 == level.sha256
            and old.name == level.name
        ):
            # Its room plays the level that it was told of before its proof.
            self.early_id = 0
            if self._is_ready:
                self.unread.append(records.Ready(level.round))
            return
        same_name = old is not None and level_key(old.name) == level_key(level.name)
        self._outdated = same_name and old is not None and old.sha256 != level.sha256
        self._is_ready, self.early_id = False, 0
        self._level_wait, self._level_due = 1, self._lobby.reactor.seconds() + 1
        self._send_level()

    def _send_level(self) -> None:
        assert self._level is not None
        try:
            self.write(
                wire.encode(wire.Level(self._level.name, self._where(self._level)))
            )
        except ValueError:
            self.fault = "this level's address is too long for your client"

    def _where(self, level: records.Level) -> str:
        """Return LEVEL's second argument, which says where this very version is."""
        if level.mirror or not level.port:
            return level.mirror
        usual = self._lobby.levels.get(level.name)
        is_usual = usual is not None and usual.sha256 == level.sha256
        if not is_usual and (host := self.peer.view.show(HOSTED)):
            folder = f"http://{join_host_port(host, level.port)}/levels"
            return level_url(folder, level.name, level.sha256)
        udp_port = self._server.transport.getHost().port
        return "" if level.port == udp_port else str(level.port)

    # Hearing

    def hear_pong(self, data: bytes) -> bool:
        """Say whether a PONG answers our PING."""
        if data == self._secret:
            self._rtt = self._lobby.reactor.seconds() - self._pinged_at
        return data == self._secret

    def hear_quit(self) -> None:
        """Let go of the client's address at once, since it may CONNECT again."""
        self.unread.append(records.Quit())
        self._forget()

    def hear_ready(self, name: str) -> None:
        """Act on a READY, which may name a level."""
        if self._level is None:
            return
        if name and (self._outdated or level_key(name) != level_key(self._level.name)):
            self._outdated = False
            self._send_level()
        else:
            self._is_ready = True
            if self.proven:
                self.unread.append(records.Ready(self._level.round))


class PlainLinks:
    """The plain clients, and what is done with each frame."""

    def __init__(self, server: DatagramServer[Any], door: Door) -> None:
        self._server = server
        self._door = door
        self._game = door.game
        self._links: dict[Socket, PlainLink] = {}
        self._unproven = Unseated(door.game.lobby.reactor, _MAX_UNPROVEN)

    def stop(self) -> None:
        self._unproven.stop()

    def hear_routine(self, frame: bytes, peer: Peer) -> bool:
        """Act on a CONTROLLER or a PING, which are too many to make messages of."""
        link, is_ping = self._heard_from(peer), frame[0] == _PING
        if is_ping:
            self._server.send(peer, wire.pong(frame))
            if link and link.credit:
                link.credit -= 1
        elif link:
            link.on_input(frame[wire.DATA], frame[wire.COUNT])
        return is_ping or link is not None

    def hear(self, message: wire.Message, peer: Peer) -> bool:
        """Act on any other frame. Return false if it is ignored."""
        link = self._heard_from(peer)
        match message:
            case wire.Connect(nick, _, room, options):
                self._hear_connect(
                    link, peer, records.Connect(nick, room, dict(options))
                )
            case wire.Pong(data) if link:
                if link.hear_pong(data) and not link.proven:
                    self._prove(link)
            case wire.Ready(_, level) if link:
                link.hear_ready(level)
            case wire.Quit() if link:
                link.hear_quit()
            case _:
                return False
        return True

    def _heard_from(self, peer: Peer) -> PlainLink | None:
        if (link := self._links.get(peer.socket)) is not None:
            link.heard = True
            if not link.proven:
                self._give_credit(link)
        return link

    def _give_credit(self, link: PlainLink) -> None:
        link.credit = min(link.credit + self._game.settings.unproven_ratio, _MAX_CREDIT)

    def _hear_connect(
        self, link: PlainLink | None, peer: Peer, request: records.Connect
    ) -> None:
        if link is not None:
            link.peer = peer  # The way back to it may have changed.
            link.repeat_welcome()
            link.ping()
            return
        link = PlainLink(self._server, self._game, self._links, peer, request)
        self._give_credit(link)
        if self._door.may_greet(request):
            if peer.trusted:
                self._prove(link)
            else:
                link.early_id = self._door.greet(link, request)
        if not link.ended:
            link.ping()
        if not (link.ended or link.proven):
            # A client may load the level before it reads any further.
            self._unproven.add(link, self._game.settings.loading_timeout)

    def _prove(self, link: PlainLink) -> None:
        link.proven = True
        self._unproven.remove(link)
        self._door.enter(link, link.request, link.early_id)
