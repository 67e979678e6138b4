import itertools
import socket
from contextlib import ExitStack

import pytest

from tests.e2e.manual import Nginx
from tests.e2e.process import Twistd
from tests.support import self_signed


@pytest.fixture
def keep():
    """Close a socket, or stop a process, when the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def twistd(tmp_path):
    servers, numbers = [], itertools.count()

    def start(*options, **how):
        servers.append(Twistd(tmp_path / f"server{next(numbers)}", *options, **how))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
    for server in servers:
        assert "Traceback" not in server.log, server.log


@pytest.fixture
def behind_nginx(twistd, keep, tmp_path):
    """Start a server behind the manual's nginx, and return both."""

    def start(*options, prefix="", **how):
        nginx = Nginx(tmp_path / f"nginx{prefix.replace('/', '-')}", prefix, **how)
        server = twistd(*nginx.options, *options)
        return server, keep(nginx.serve(server))

    return start


@pytest.fixture
def ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    return "::1"


@pytest.fixture
def pem(tmp_path):
    path = tmp_path / "localhost.pem"
    path.write_bytes(self_signed("localhost"))
    return path
