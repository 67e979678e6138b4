import hashlib
from base64 import b64encode

import pytest

from tests.support import get, level_zip

ARCHIVE = level_zip(200_000)
SIZE = len(ARCHIVE)
ETAG = f'"{hashlib.sha256(ARCHIVE).hexdigest()}"'


@pytest.fixture
def fetch(net, tmp_path):
    (tmp_path / "x.zip").write_bytes(ARCHIVE)
    (tmp_path / ".hidden.zip").write_bytes(ARCHIVE)
    server = net.serve("--levels", str(tmp_path))
    return lambda path="/levels/x.zip", **how: get(net, server, path, **how)


@pytest.mark.parametrize(
    ("header", "start", "end"),
    [
        ("bytes=0-0", 0, 1),
        ("bytes=70000-", 70000, SIZE),
        ("bytes=5-99999999", 5, SIZE),
        ("bytes=-10", SIZE - 10, SIZE),
        ("bytes=-99999999", 0, SIZE),
    ],
)
def test_a_range(fetch, header, start, end):
    response = fetch(Range=header, If_Range=ETAG)
    assert (response.status, response.body) == (206, ARCHIVE[start:end])
    assert response.headers["Content-Range"] == f"bytes {start}-{end - 1}/{SIZE}"


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Range": "bytes=9-1"},
        {"Range": "bytes=-"},
        {"Range": "lines=1-2"},
        {"Range": "bytes=" + ",".join(["0-1"] * 1000)},
        {"Range": "bytes=5-", "If_Range": '"old"'},
        {"Range": "bytes=5-", "If_Range": f"W/{ETAG}"},
        {"If_None_Match": '"old"'},
    ],
)
def test_the_whole_archive(fetch, headers):
    response = fetch(**headers)
    assert (response.status, response.headers["ETag"], response.body) == (
        200,
        ETAG,
        ARCHIVE,
    )


@pytest.mark.parametrize("header", [f"bytes={SIZE}-", "bytes=-0"])
def test_an_impossible_range(fetch, header):
    response = fetch(Range=header)
    assert (response.status, response.headers["Content-Range"]) == (
        416,
        f"bytes */{SIZE}",
    )


@pytest.mark.parametrize("header", [ETAG, f'W/{ETAG}, "x"', "*"])
def test_not_modified(fetch, header):
    response = fetch(If_None_Match=header)
    assert (response.status, response.headers["ETag"], response.body) == (
        304,
        ETAG,
        b"",
    )


def test_head_ignores_a_range(fetch):
    response = fetch(method="HEAD", Range="bytes=0-9")
    assert (response.status, response.headers["Content-Length"]) == (200, str(SIZE))


@pytest.mark.parametrize(
    ("header", "status"),
    [(f'"x", {ETAG}', 206), ("*", 206), (f"W/{ETAG}", 412), ('"old"', 412)],
)
def test_if_match_compares_strongly(fetch, header, status):
    assert fetch(If_Match=header, Range="bytes=0-9").status == status


def test_the_hash_is_named_and_can_be_asked_for(fetch):
    digest = hashlib.sha256(ARCHIVE).digest()
    response = fetch(f"/levels/x.zip?sha256={digest.hex()}", Range="bytes=0-9")
    assert response.headers["Repr-Digest"] == f"sha-256=:{b64encode(digest).decode()}:"
    assert fetch(f"/levels/x.zip?sha256={'0' * 64}").status == 404


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/x",
        "/x.zip/",
        "/x.zip/y",
        "/.hidden.zip",
        "/..%2fx.zip",
        "/../x.zip",
        "/%ff.zip",
        "/%00.zip",
    ],
)
def test_nothing_else_can_be_reached(fetch, path):
    assert fetch("/levels" + path).status == 404


@pytest.mark.parametrize(
    ("options", "headers", "url"),
    [
        ([], {}, "/levels/x.zip"),
        ([], {"X_Forwarded_For": "100.1.1.1"}, "../levels/x.zip"),
        (
            ["--site-url=https://example.org/a/"],
            {},
            "https://example.org/a/levels/x.zip",
        ),
    ],
)
def test_a_levels_url_stays_under_the_sites_path(net, tmp_path, options, headers, url):
    (tmp_path / "x.zip").write_bytes(ARCHIVE)
    server = net.serve("--no-potato", f"--levels={tmp_path}", *options)
    levels = get(net, server, "/api/levels", **headers).json()["levels"]
    assert url in [each["url"] for each in levels]
