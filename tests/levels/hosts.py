"""Web servers and proxies on the simulated network."""

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from twisted.internet import ssl
from twisted.internet.endpoints import HostnameEndpoint, connectProtocol
from twisted.internet.protocol import Factory, Protocol
from twisted.protocols.tls import TLSMemoryBIOFactory


def reply(status, body=b"", *headers, length=None):
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {length or len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def listen(host, port, protocol, pem):
    factory = Factory.forProtocol(protocol)
    if pem:
        options = ssl.CertificateOptions(
            serialization.load_pem_private_key(pem, None),
            x509.load_pem_x509_certificate(pem),
        )
        factory = TLSMemoryBIOFactory(options, False, factory, host)
    host.listenTCP(port, factory)


class Scripted:
    """A server that gives its replies in turn, then the last for ever; None hangs."""

    def __init__(self, net, *replies, port=80, pem=None, address=None):
        host = net.host(address)
        self.address = host.address
        self.url = f"http://{host.address}/x.zip"
        self.requests = requests = []
        self.times = times = []

        class Script(Protocol):
            index = None

            def dataReceived(self, data):
                if self.index is None:
                    self.index = len(requests)
                    requests.append("")
                    times.append(net.now)
                    host.callLater(0.05, self.answer)
                requests[self.index] += data.decode("latin-1")

            def answer(self):
                content = replies[min(self.index, len(replies) - 1)]
                if content is not None:
                    self.transport.write(content)
                    self.transport.loseConnection()

        listen(host, port, Script, pem)


class Endless:
    """A server that sends *head*, and then *piece* every so many seconds."""

    def __init__(self, net, head, piece, every):
        host, server = net.host(), self
        self.url = f"http://{host.address}/x.zip"
        self.is_connected = False

        class Drip(Protocol):
            def dataReceived(self, data):
                server.is_connected = True
                self.send(head)

            def send(self, data):
                self.transport.write(data)
                self.next = host.callLater(every, self.send, piece)

            def connectionLost(self, reason):
                server.is_connected = False
                self.next.cancel()

        listen(host, 80, Drip, None)


def tunnel(net, to, pem=None):
    """Start a proxy that joins each CONNECT to *to*. Return it and what it is sent."""
    host, requests = net.host(), []

    class End(Protocol):
        other = None

        def dataReceived(self, data):
            if self.other:
                self.other.transport.write(data)
                return
            requests.append(data.decode())
            self.other = End()
            self.other.other = self
            connectProtocol(HostnameEndpoint(host, *to), self.other).addCallback(
                lambda _: self.transport.write(b"HTTP/1.0 200 Go on\r\nA: b\r\n\r\n")
            )

        def connectionLost(self, reason):
            if self.other and self.other.transport:
                self.other.transport.loseConnection()

    listen(host, 3128, End, pem)
    return host.address, requests
