"""``gamelobby fetch`` over real sockets."""

import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.e2e.process import cli
from tests.support import level_zip


@pytest.fixture
def web(keep):
    """Start a web server that gives one level for any path, and lists its requests."""

    def start(pem=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append((self.path, self.headers["User-Agent"].split("/")[0]))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(level_zip())

        server, requests = keep(HTTPServer(("127.0.0.1", 0), Handler)), []
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        servers.append(server)
        return server.server_port, requests

    servers = []
    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture
def fetch(tmp_path):
    usual = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return lambda url, **env: cli("fetch", url, "--cache", tmp_path, env=usual | env)


def test_through_a_proxy(web, fetch):
    port, requests = web()
    result = fetch("http://localhost:1/x.zip", http_proxy=f"127.0.0.1:{port}")
    assert Path(result.stdout.strip()).read_bytes() == level_zip()
    assert requests == [("http://localhost:1/x.zip", "gamelobby")]


def test_a_certificate_is_refused_until_the_system_trusts_it(web, fetch, pem):
    port, requests = web(pem)
    refused = fetch(url := f"https://localhost:{port}/x.zip")
    assert (refused.returncode, refused.stderr, requests) == (
        3,
        f"gamelobby: cannot fetch {url}: TLS failed: certificate verify failed\n",
        [],
    )
    assert fetch(url, SSL_CERT_FILE=str(pem)).returncode == 0
