import hashlib

import pytest
from twisted.internet.defer import CancelledError, Deferred, gatherResults
from twisted.internet.protocol import Factory, Protocol

from gamelobby.errors import LevelError, Unreachable
from gamelobby.levels import LevelCache, LevelLimits
from tests.support import level_zip, make_zip, metric

ARCHIVE = level_zip(300_000)
SHA256 = hashlib.sha256(ARCHIVE).hexdigest()
ETAG = f'ETag: "{SHA256}"'


def reply(status, body=b"", *headers, length=None):
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {length or len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


@pytest.fixture
def cache(net, tmp_path):
    return LevelCache(net.host(), tmp_path / "cache")


@pytest.fixture
def scripted(net):
    """Serve the given replies in turn, then the last for ever; None hangs."""

    def serve(*replies):
        requests, host = [], net.host()

        class Script(Protocol):
            def dataReceived(self, data):
                requests.append(data.decode())
                if content := replies[min(len(requests), len(replies)) - 1]:
                    self.transport.write(content)
                    self.transport.loseConnection()

        host.listenTCP(80, Factory.forProtocol(Script))
        return f"http://{host.address}/x.zip", requests

    return serve


def test_a_current_copy_is_not_fetched_again_but_a_changed_one_is(net, cache, tmp_path):
    (tmp_path / "levels").mkdir()
    (tmp_path / "levels" / "x.zip").write_bytes(ARCHIVE)
    server = net.serve("--levels", str(tmp_path / "levels"))
    url = f"http://{server.address}:28080/levels/x.zip"
    levels = net.run(
        gatherResults([Deferred.fromCoroutine(cache.fetch(url)) for _ in range(3)])
    )
    assert {level.path.name for level in levels} == {f"{SHA256}.zip"}
    assert metric(net, server, "gamelobby_downloads_total") == 1
    levels[0].path.write_bytes(level_zip(1))
    assert net.run(cache.fetch(url)).path.read_bytes() == ARCHIVE
    (tmp_path / "levels" / "x.zip").write_bytes(level_zip(2))
    net.advance(5)
    assert net.run(cache.fetch(url)).read("padding") == b"xx"


def test_a_cut_transfer_resumes(net, cache, scripted):
    half, size, seen = len(ARCHIVE) // 2, len(ARCHIVE), []
    url, requests = scripted(
        reply(200, ARCHIVE[:half], ETAG, length=size),
        reply(
            206, ARCHIVE[half:], ETAG, f"Content-Range: bytes {half}-{size - 1}/{size}"
        ),
    )

    def progress(done, total):
        seen.append((done, total))
        assert not list(cache.folder.glob("*.zip"))

    assert net.run(cache.fetch(url, progress=progress)).path.read_bytes() == ARCHIVE
    assert (
        f"Range: bytes={half}-" in requests[1]
        and f'If-Range: "{SHA256}"' in requests[1]
    )
    assert seen == sorted(seen) and seen[-1] == (size, size)


def test_a_server_that_ignores_if_range_cannot_splice_two_versions(
    net, cache, scripted
):
    url, requests = scripted(
        reply(200, ARCHIVE[:9], 'ETag: "old"', length=999),
        reply(206, b"rest", 'ETag: "new"', "Content-Range: bytes 9-12/13"),
        reply(200, ARCHIVE, 'ETag: "new"'),
    )
    assert net.run(cache.fetch(url)).sha256 == SHA256
    assert "Range" not in requests[2]


def test_an_ordinary_web_server_is_asked_by_date(net, cache, scripted):
    date = "Fri, 25 Dec 2026 10:00:00 GMT"
    url, requests = scripted(reply(200, ARCHIVE, f"Last-Modified: {date}"), reply(304))
    assert [net.run(cache.fetch(url)).sha256 for _ in range(2)] == [SHA256] * 2
    assert f"If-Modified-Since: {date}" in requests[1]
    assert net.run(cache.fetch(url, sha256=SHA256.upper())) and len(requests) == 2


@pytest.mark.parametrize(
    ("response", "error", "cause"),
    [
        (reply(200, b"<html>Log in</html>"), LevelError, "not a whole zip"),
        (reply(200, level_zip(1), ETAG), LevelError, "SHA-256"),
        (reply(200, make_zip({"../x": b""})), LevelError, r"member '\.\./x'"),
        (reply(200, b"PK", length=10**12), LevelError, "larger than"),
        (reply(404), LevelError, "answered 404"),
        (reply(200, b"PK", length=99), Unreachable, "cut short"),
        (reply(302, b"", "Location: file:///etc/passwd"), Unreachable, "scheme"),
        (b"garbage\r\n\r\n", Unreachable, "cannot fetch"),
        (None, Unreachable, "timed out"),
    ],
    ids=range(9),
)
def test_a_bad_download_installs_nothing(net, cache, scripted, response, error, cause):
    url, _ = scripted(response)
    with pytest.raises(error, match=cause):
        net.run(cache.fetch(url))
    assert not list(cache.folder.parent.rglob("*.zip"))


def test_the_limit_holds_without_a_content_length(net, tmp_path, scripted):
    url, _ = scripted(b"HTTP/1.0 200 OK\r\n\r\n" + ARCHIVE)
    cache = LevelCache(net.host(), tmp_path, LevelLimits(max_size=1000))
    with pytest.raises(LevelError, match="larger than 1000"):
        net.run(cache.fetch(url))


@pytest.mark.parametrize("moment", [0, 0.015, 0.025, 1])
def test_cancelling_frees_the_url_for_the_next_fetch(net, cache, scripted, moment):
    url, _ = scripted(reply(200, ARCHIVE, ETAG))
    net.bandwidth = 100_000
    fetching = Deferred.fromCoroutine(cache.fetch(url))
    net.advance(moment)
    fetching.cancel()
    with pytest.raises(CancelledError):
        net.run(fetching)
    assert net.run(cache.fetch(url)).sha256 == SHA256


def test_a_busy_server_and_an_unmarked_cut_are_retried(net, cache, scripted):
    rest = f"Content-Range: bytes 2000-{len(ARCHIVE) - 1}/{len(ARCHIVE)}"
    url, _ = scripted(
        f"HTTP/1.0 200 OK\r\n{ETAG}\r\n\r\n".encode() + ARCHIVE[:2000],
        reply(503),
        reply(206, ARCHIVE[2000:], ETAG, rest),
    )
    assert net.run(cache.fetch(url)).sha256 == SHA256


def test_tighter_limits_do_not_delete_another_programs_copy(net, cache, scripted):
    url, _ = scripted(reply(200, ARCHIVE, ETAG))
    level = net.run(cache.fetch(url))
    with pytest.raises(LevelError, match="larger than 9"):
        net.run(
            LevelCache(net.host(), cache.folder, LevelLimits(max_size=9)).fetch(url)
        )
    assert level.path.exists()
