"""The least that Python can do to answer from the address that was contacted."""

import socket

_IP_PKTINFO = 8

with socket.socket(type=socket.SOCK_DGRAM) as sock:
    sock.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    sock.bind(("0.0.0.0", 0))
    print("ready on", sock.getsockname()[1], flush=True)
    while True:
        datagram, info, _, peer = sock.recvmsg(2048, 64)
        if peer[0].startswith("127."):
            sock.sendmsg((datagram,), info, 0, peer)
