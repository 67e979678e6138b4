"""The least that Python can do to answer a datagram."""

import socket

with socket.socket(type=socket.SOCK_DGRAM) as sock:
    sock.bind(("127.0.0.1", 0))
    print("ready on", sock.getsockname()[1], flush=True)
    while True:
        sock.sendto(*sock.recvfrom(2048))
