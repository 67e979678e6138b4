"""Level downloads, beside nginx."""

import os
import re
import selectors
import socket
import time
import urllib.request
from pathlib import Path

from benchmarks.harness import installed, memory
from tests.e2e.process import Process, eventually, free_port
from tests.support import level_zip

_REQUEST = b"GET /levels/big.zip HTTP/1.1\r\nHost: bench\r\n\r\n"
_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; sendfile on; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; location /levels/ {{ alias {folder}/; }} }}
}}
"""


def make_level(run, size):
    folder = run.folder()
    (folder / "big.zip").write_bytes(level_zip(1, os.urandom(size)))
    return folder


def download(port, connections, seconds):
    """Fetch again and again on each connection, and return the gigabytes read."""
    buffer, total, end = bytearray(1 << 20), 0, time.monotonic() + seconds
    with selectors.DefaultSelector() as selector:
        left = {}
        for _ in range(connections):
            sock = socket.create_connection(("127.0.0.1", port))
            selector.register(sock, selectors.EVENT_READ)
            sock.sendall(_REQUEST)
            left[sock] = None
        while left:
            ready = selector.select(30)
            assert ready, "the downloads stalled"
            for sock in (key.fileobj for key, _ in ready):
                size = sock.recv_into(buffer)
                assert size, "a download was cut short"
                if left[sock] is None:
                    head = bytes(buffer[: buffer.index(b"\r\n\r\n") + 4])
                    assert head.startswith(b"HTTP/1.1 200")
                    left[sock] = len(head) + int(re.search(rb"Length: (\d+)", head)[1])
                left[sock] -= size
                total += size
                if left[sock] == 0 and time.monotonic() < end:
                    left[sock] = None
                    sock.sendall(_REQUEST)
                elif left[sock] == 0:
                    selector.unregister(sock)
                    sock.close()
                    del left[sock]
    return total / 1e9


def against_nginx(run):
    if not installed("nginx"):
        yield "Level download", "skipped: nginx is not installed", ""
        return
    megabytes, port = run.size(50, 1), free_port()
    folder = make_level(run, megabytes * 10**6)
    (config := run.folder() / "nginx.conf").write_text(
        _NGINX.format(port=port, folder=folder)
    )
    nginx = run.start(
        Process, [installed("nginx"), "-e", "stderr", "-p", config.parent, "-c", config]
    )
    eventually(lambda: f":{port:04X} " in Path("/proc/net/tcp").read_text())
    server, work = run.twistd(f"--levels={folder}"), {}
    for name, each, at in (
        ("ours", server, server.ports["http"]),
        ("nginx", nginx, port),
    ):
        with urllib.request.urlopen(
            f"http://127.0.0.1:{at}/levels/big.zip"
        ) as response:
            assert response.read() == (folder / "big.zip").read_bytes()
        work[name] = (each.process.pid, lambda at=at: download(at, 4, run.size(1, 0)))
    costs = run.compare(bursts=1, **work)
    ratio = costs["ours"] / costs["nginx"]
    result = f"{costs['ours']:.3f} s/GB, {ratio:.2f}x nginx's {costs['nginx']:.3f}"
    yield f"Download of {megabytes} MB", result, "<= 1.5x"

    larger = run.twistd(f"--levels={make_level(run, 5 * megabytes * 10**6)}")
    download(larger.ports["http"], 4, 0)
    peaks = [memory(each.process.pid, "VmHWM") / 2**20 for each in (server, larger)]
    result = f"{peaks[0]:.0f} and {peaks[1]:.0f} MiB"
    yield f"Peak memory serving {megabytes} and {5 * megabytes} MB", result, "no growth"
