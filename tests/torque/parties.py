"""Hosts and askers that send exactly what a test tells them to."""

from tests.support import Socket
from tests.torque.engine import HEARTBEAT, answer
from tests.torque.openmbu import info_body, packed

QUIET = ("--no-potato", "--no-ogc")
REFUSED, UNKNOWN = bytes.fromhex("38000000000001"), bytes.fromhex("38000000000000")
NOT_FOUND = bytes.fromhex("4c000000000000")


class Asker(Socket):
    def __init__(self, net, server, address=None, port=0):
        super().__init__(net, server, "torque", address, port)
        self.socket = (self.host, self.port)

    def join(self, host, wait=0.05):
        return self.ask(b"\x2e" + packed(getattr(host, "socket", host)), wait)

    def ping(self, host, key=b"\3\0\1\0", wait=0.05):
        name = packed(getattr(host, "socket", host))
        return self.ask(b"\x3a" + name + b"\0" + key, wait)

    def look_up(self, code, wait=0.05):
        return self.ask(b"\x4a%c%b" % (len(code), code), wait)


class Host(Asker):
    """A listed host. Its inbox holds everything but the master's own polls."""

    def __init__(self, net, server, address=None, port=0, **info):
        super().__init__(net, server, address, port)
        self.answering = True
        self.beat(**info)

    def beat(self, **info):
        self.info = b"\x0c" + bytes(5) + info_body(**info)
        self.send(HEARTBEAT)
        self.net.advance(0.05)

    def datagramReceived(self, datagram, addr):
        if datagram[0] == 10 and self.answering:
            self.transport.write(answer(datagram, self.info), addr)
        elif datagram[0] != 10 and datagram[:2] not in (b"\x0e\2", b"\x12\2"):
            self.inbox.append(datagram)
