"""``LevelResource`` in a plain twisted.web site. tests/web covers its headers."""

import hashlib
import os
from types import SimpleNamespace

import pytest
from twisted.web.resource import Resource
from twisted.web.server import Site

from gamelobby.errors import ConfigError
from gamelobby.levels import LevelCache, LevelLibrary, LevelResource, LevelSettings
from tests.support import Connection, get, level_zip

OLD, NEW = level_zip(500_000, b"a"), level_zip(500_000, b"b")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "levels").mkdir()
    (tmp_path / "levels" / "x.zip").write_bytes(OLD)
    return tmp_path / "levels"


@pytest.fixture
def mount(net):
    ports = []

    def mount(resource):
        root, host = Resource(), net.host()
        root.putChild(b"maps", resource)
        ports.append(host.listenTCP(28080, Site(root, reactor=host)))
        return SimpleNamespace(address=host.address)

    yield mount
    for port in ports:
        port.stopListening()


@pytest.fixture
def library(net, folder, tmp_path):
    return LevelLibrary(net.host(), LevelSettings(levels=(folder,)), tmp_path)


def test_a_folder_is_served_and_followed(net, mount, folder, tmp_path):
    host, at_shutdown = net.host(), []
    host.addSystemEventTrigger = lambda phase, event, call: at_shutdown.append(call)
    site = mount(LevelResource.for_folder(host, str(folder)))
    url = f"http://{site.address}:28080/maps/x.zip"
    cache = LevelCache(net.host(), tmp_path / "cache")
    assert net.run(cache.fetch(url)).path.read_bytes() == OLD
    assert get(net, site, "/maps/x.zip", Range="bytes=9-99999").body == OLD[9:100_000]
    assert get(net, site, "/maps/raceway.zip").body == b"there is no such level\n"
    (folder / "x.zip").write_bytes(NEW)
    net.advance(5)
    assert net.run(cache.fetch(url)).path.read_bytes() == NEW
    at_shutdown[0]()


def test_a_missing_folder_is_refused(net, tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read levels from .*nope"):
        LevelResource.for_folder(net.host(), tmp_path / "nope")


def test_a_version_is_asked_for_by_its_hash(net, mount, library, folder):
    def version(archive):
        query = f"?sha256={hashlib.sha256(archive).hexdigest().upper()}"
        return get(net, site, f"/maps/x.zip{query}")

    site, release = mount(LevelResource(library)), library.hold(library.get("x"))
    (folder / "x.zip").write_bytes(NEW)
    net.run(library.refresh())
    assert get(net, site, "/maps/x.zip").body == OLD
    assert (version(OLD).body, version(NEW).body) == (OLD, NEW)
    release()
    assert (version(OLD).status, get(net, site, "/maps/x.zip").body) == (404, NEW)


def test_a_lost_copy_is_a_503(net, mount, library, tmp_path):
    for copy in tmp_path.glob(".*"):
        copy.unlink()
    response = get(net, mount(LevelResource(library)), "/maps/x.zip", Range="bytes=1-")
    assert (response.status, response.headers["Retry-After"]) == (503, "2")
    assert "ETag" not in response.headers and "Content-Range" not in response.headers


def test_a_download_reads_no_faster_than_its_visitor(net, mount, library, monkeypatch):
    level, files = library.get("x"), []
    real = type(level).open
    monkeypatch.setattr(
        type(level), "open", lambda x: files.append(real(x)) or files[0]
    )
    site, net.bandwidth = mount(LevelResource(library)), 50_000
    download = Connection(net, site).request("/maps/x.zip")
    net.advance(1)
    assert 0 < files[0].tell() < 300_000
    download.transport.abortConnection()
    net.advance(1)
    assert files[0].closed


@pytest.mark.parametrize("path", ["/maps/x.zip", "/maps/none.zip"])
def test_a_page_on_any_site_may_fetch(net, mount, library, path):
    headers = get(net, mount(LevelResource(library)), path, Origin="null").headers
    assert headers["Access-Control-Allow-Origin"] == "*"


def test_a_truncated_copy_ends_the_connection(net, mount, library, tmp_path):
    for copy in tmp_path.glob(".*"):
        os.truncate(copy, 1000)
    download = Connection(net, mount(LevelResource(library))).request("/maps/x.zip")
    net.advance(1)
    assert not download.transport.connected


def test_pipelined_requests_wait_for_their_visitor(net, mount, library):
    class Counting(LevelResource):
        def send(self, *arguments):
            sent.append(arguments)
            super().send(*arguments)

    sent, net.bandwidth = [], 50_000
    download = Connection(net, mount(Counting(library)))
    for _ in range(50):
        download.request("/maps/x.zip", Range="bytes=0-29999")
    net.advance(1)
    assert 1 < len(sent) < 5
    download.transport.abortConnection()
    net.advance(1)
