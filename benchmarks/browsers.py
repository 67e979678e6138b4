"""Many WebSocket clients in one process, made by hand so that they cost little."""

import json
import select
import socket

from benchmarks.harness import address_of

TEXT, BINARY, PING, PONG = 1, 2, 9, 10
_UPGRADE = (
    "GET {} HTTP/1.1\r\nHost: bench\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


def opening(path):
    return _UPGRADE.format(path).encode()


def frame(payload, opcode=BINARY):
    """Make a frame as a client does, with a mask that changes nothing."""
    size = len(payload)
    length = bytes([0x80 | size]) if size < 126 else b"\xfe" + size.to_bytes(2)
    return bytes([0x80 | opcode]) + length + bytes(4) + payload


def record(type, **fields):
    return frame(json.dumps({"type": type, **fields}).encode(), TEXT)


class Browsers:
    """
    Connections to one port, which answer pings.

    :ivar sockets: Each one, in the order of connecting.
    :ivar bytes_read: What they have all received, after the HTTP answers.
    """

    def __init__(self, run, port):
        self.sockets, self.bytes_read = [], 0
        self._run, self._port = run, port
        self._poll = run.enter_context(select.epoll())
        self._by_number, self._unread = {}, {}

    def connect(self, path, peer):
        """Open a connection from a peer's own address."""
        at, source = ("127.0.0.1", self._port), (address_of(peer), 0)
        sock = self._run.enter_context(socket.create_connection(at, 30, source))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.sendall(opening(path))
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (more := sock.recv(1)):
                raise ConnectionError("the server closed the connection")
            head += more
        if not head.startswith(b"HTTP/1.1 101"):
            raise ConnectionError(head.partition(b"\r\n")[0].decode())
        self.sockets.append(sock)
        self._by_number[sock.fileno()], self._unread[sock] = sock, b""
        self._poll.register(sock, select.EPOLLIN)
        return sock

    def messages(self, wait=0):
        """Yield the socket and the data, for each message that has come."""
        for number, _ in self._poll.poll(wait):
            sock = self._by_number[number]
            if not (more := sock.recv(65536)):
                raise ConnectionError("the server closed the connection")
            self.bytes_read += len(more)
            data = self._unread[sock] + more
            while len(data) >= 2:
                is_long = data[1] == 126
                start, size = (
                    (4, int.from_bytes(data[2:4])) if is_long else (2, data[1])
                )
                if len(data) < start + size:
                    break
                opcode, payload = data[0] & 0xF, data[start : start + size]
                data = data[start + size :]
                if opcode == PING:
                    sock.send(frame(payload, PONG))
                else:
                    yield sock, payload
            self._unread[sock] = data
