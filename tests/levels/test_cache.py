import base64
import errno
import hashlib
import json
import os
import subprocess
import sys

import pytest
from twisted.internet.defer import CancelledError, Deferred, gatherResults

from gamelobby.errors import LevelError, Unreachable
from gamelobby.levels import LevelCache, LevelLimits, _cache_folder
from gamelobby.net import Scope
from tests.levels.hosts import Endless, Scripted, reply
from tests.support import level_zip, make_zip, metric

ARCHIVE = level_zip(300_000)
SHA256 = hashlib.sha256(ARCHIVE).hexdigest()
ETAG = f'ETag: "{SHA256}"'
DIGEST = base64.b64encode(bytes.fromhex(SHA256)).decode()
NAMED = f"Repr-Digest: sha-512=:AAAA:, sha-256=:{DIGEST}:"


@pytest.fixture
def cache(net, tmp_path):
    return LevelCache(net.host(), tmp_path / "cache")


@pytest.fixture
def scripted(net):
    def serve(*replies):
        server = Scripted(net, *replies)
        return server.url, server.requests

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
        (reply(200, level_zip(1), NAMED), LevelError, "SHA-256"),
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


def test_a_busy_server_is_asked_again(net, cache, scripted):
    rest = f"Content-Range: bytes 2000-{len(ARCHIVE) - 1}/{len(ARCHIVE)}"
    url, _ = scripted(
        reply(200, ARCHIVE[:2000], ETAG, length=len(ARCHIVE)),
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


def test_an_etag_that_only_looks_like_a_hash_is_not_believed(net, cache, scripted):
    url, requests = scripted(reply(200, level_zip(1), ETAG), reply(304))
    for _ in range(2):
        assert net.run(cache.fetch(url)).path.read_bytes() == level_zip(1)
    assert f'If-None-Match: "{SHA256}"' in requests[1]


def test_a_hash_that_is_named_as_one_is_believed(net, cache, scripted):
    wrong, _ = scripted(reply(200, level_zip(1), NAMED))
    with pytest.raises(LevelError, match=f"its SHA-256 is .*, not {SHA256}"):
        net.run(cache.fetch(wrong))
    net.run(cache.fetch(scripted(reply(200, ARCHIVE))[0]))
    # The body is not even read, now that the cache holds that hash.
    assert net.run(cache.fetch(wrong)).sha256 == SHA256


def test_a_stale_mirror_is_noticed(net, cache, scripted):
    url, _ = scripted(reply(200, level_zip(1), 'ETag: "1"'))
    net.run(cache.fetch(url))
    for fetch in cache.fetch(url, sha256=SHA256), cache.fetch(f"{url}?sha256={SHA256}"):
        with pytest.raises(LevelError, match=r"^level x: .* another version"):
            net.run(fetch)


def test_a_mirror_that_names_another_hash_is_not_read(net, cache, scripted):
    url, _ = scripted(reply(200, ARCHIVE, f"Repr-Digest: sha-256=:{DIGEST}:"))
    seen = []
    with pytest.raises(LevelError, match=f"its SHA-256 is {SHA256}, not 0000"):
        net.run(cache.fetch(url, sha256="0" * 64, progress=lambda *x: seen.append(x)))
    assert not seen


def test_a_weak_validator_cannot_resume(net, cache, scripted):
    weak = 'ETag: W/"1"'
    url, requests = scripted(
        reply(200, ARCHIVE[:300], weak, length=len(ARCHIVE)), reply(200, ARCHIVE, weak)
    )
    assert net.run(cache.fetch(url)).sha256 == SHA256
    assert "Range" not in requests[1]


def test_a_cdn_may_send_less_of_a_range_than_was_asked_for(net, cache, scripted):
    size = len(ARCHIVE)
    url, _ = scripted(
        reply(200, ARCHIVE[:10], ETAG, length=size),
        reply(206, ARCHIVE[10:20], ETAG, f"Content-Range: bytes 10-19/{size}"),
        reply(206, ARCHIVE[20:], ETAG, f"Content-Range: bytes 20-{size - 1}/{size}"),
    )
    assert net.run(cache.fetch(url)).sha256 == SHA256


def test_retry_after_is_waited_out_unless_it_is_long(net, cache):
    server = Scripted(net, reply(429, b"", "Retry-After: 20"), reply(200, ARCHIVE))
    assert net.run(cache.fetch(server.url)).sha256 == SHA256
    assert 20 < server.times[1] - server.times[0] < 21
    server = Scripted(net, reply(503, b"", "Retry-After: 3600"))
    with pytest.raises(Unreachable, match="answered 503, and to try again in 3600 s"):
        net.run(cache.fetch(server.url))
    assert len(server.requests) == 1


def test_a_disk_that_fills_part_way_is_named(net, cache, scripted):
    def fail(done, total):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    url, _ = scripted(reply(200, ARCHIVE))
    with pytest.raises(LevelError, match=r"cannot write in .*cache: No space left"):
        net.run(cache.fetch(url, progress=fail))
    assert net.run(cache.fetch(url)).sha256 == SHA256


def test_an_archive_that_may_be_open_is_never_replaced(net, cache, scripted):
    first, second = (scripted(reply(200, ARCHIVE))[0] for _ in range(2))
    inode = net.run(cache.fetch(first)).path.stat().st_ino
    assert net.run(cache.fetch(second)).path.stat().st_ino == inode
    assert not list(cache.folder.rglob("*.part"))


def test_the_cache_of_releases_0_1_and_0_2_is_used(net, cache, scripted):
    url, requests = scripted(reply(304))
    memo = (
        cache.folder / "urls" / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.json"
    )
    memo.parent.mkdir(parents=True)
    memo.write_text(
        json.dumps({"sha256": SHA256, "validator": '"v"', "partial_validator": ""})
    )
    (cache.folder / f"{SHA256}.zip").write_bytes(ARCHIVE)
    assert net.run(cache.fetch(url)).sha256 == SHA256
    assert 'If-None-Match: "v"' in requests[0]


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize(
    ("host", "scope"),
    [
        ("192.168.0.9", Scope.PUBLIC),
        ("localhost", Scope.PUBLIC),
        ("[::ffff:192.168.0.9]", Scope.PUBLIC),
        ("127.0.0.1", Scope.PRIVATE),
        ("0.0.0.0", Scope.PRIVATE),
        ("[::]", Scope.PRIVATE),
    ],
)
def test_no_hop_is_more_private_than_the_game_server(
    net, cache, scripted, host, scope, redirected
):
    device = Scripted(net, reply(200, ARCHIVE), address="192.168.0.9")
    net.names["localhost"] = device.address
    url = f"http://{host}/x.zip"
    if redirected:
        url, _ = scripted(reply(302, b"", f"Location: {url}"))
    with pytest.raises(Unreachable, match="more private than the server that named"):
        net.run(cache.fetch(url, scope=scope))
    assert not device.requests


def test_a_private_address_serves_a_private_game_or_as_a_proxy(net, tmp_path):
    device = Scripted(net, reply(200, ARCHIVE), address="192.168.0.9")
    cache = LevelCache(host := net.host(), tmp_path)
    assert net.run(cache.fetch(device.url, scope=Scope.PRIVATE)).sha256 == SHA256
    host.environment["http_proxy"] = f"{device.address}:80"
    assert net.run(cache.fetch(device.url, scope=Scope.PUBLIC)).sha256 == SHA256


@pytest.fixture
def small(monkeypatch):
    """Give the cache room for three archives, and their notes."""
    monkeypatch.setattr(_cache_folder, "MAX_CACHE_BYTES", 1_000_000)
    monkeypatch.setattr(_cache_folder, "_LEAST_FILE_BYTES", 1000)


def used(cache):
    return sum(x.stat().st_size for x in cache.folder.rglob("*") if x.is_file())


def test_the_least_used_levels_make_room(net, cache, scripted, small):
    def fetch(fill):
        for path in cache.folder.rglob("*"):
            os.utime(path, (0, path.stat().st_mtime - 60))
        archive = level_zip(300_000, fill)
        url, sha256 = scripted(reply(200, archive))[0], hashlib.sha256(archive)
        return net.run(cache.fetch(url, sha256=sha256.hexdigest(), progress=watch)).path

    def watch(done, total):
        assert used(cache) <= 1_000_000

    cache.folder.mkdir()
    (mine := cache.folder / "holiday.zip").touch()
    paths = {fill: fetch(fill.encode()) for fill in "abcad"}
    assert [fill for fill, path in paths.items() if path.exists()] == [*"acd"]
    assert mine.exists()


def test_abandoned_downloads_count_towards_the_cap(net, cache, scripted, small):
    for _ in range(6):
        url, _ = scripted(reply(200, ARCHIVE, ETAG, length=400_000), b"SSH\r\n")
        with pytest.raises(Unreachable):
            net.run(cache.fetch(url))
    assert 600_000 < used(cache) <= 1_000_000


def test_tiny_files_are_bounded_in_number(net, cache, scripted, monkeypatch):
    monkeypatch.setattr(_cache_folder, "MAX_CACHE_BYTES", 2**21)
    for n in range(12):
        net.run(cache.fetch(scripted(reply(200, level_zip(n)))[0]))
    assert len(list(cache.folder.rglob("*.*"))) <= 8


def test_a_range_cannot_outgrow_the_room_made_for_it(net, cache, scripted):
    url, _ = scripted(
        reply(200, b"PK", ETAG, length=9),
        reply(206, ARCHIVE, ETAG, "Content-Range: bytes 2-8/9"),
    )
    with pytest.raises(Unreachable, match="longer than it says"):
        net.run(cache.fetch(url))


def test_a_download_that_is_drawn_out_ends(net, cache):
    server = Endless(net, reply(200, length=10**8), bytes(40_000), every=25)
    fetching = Deferred.fromCoroutine(cache.fetch(server.url))
    net.advance(3590)
    assert server.is_connected
    with pytest.raises(Unreachable, match="within an hour"):
        net.run(fetching)
    net.advance(1)
    assert not server.is_connected


def test_a_client_imports_neither_the_server_nor_http():
    code = "from gamelobby.levels import LevelCache; import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"prometheus_client", "twisted.web", "OpenSSL"} & set(modules)
