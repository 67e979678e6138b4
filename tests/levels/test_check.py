"""``gamelobby check``."""

import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from gamelobby.cli._main import gamelobby
from gamelobby.errors import GamelobbyError
from tests.support import TRACK, level_zip, make_zip

ROOT = Path(__file__).parents[2]


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Write some files, check one path, and return what is printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def check(path, files=(), *options):
        for name, content in dict(files).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)
        arguments = ["check", str(path), *options]
        return CliRunner().invoke(gamelobby, arguments, catch_exceptions=False).output

    return check


def test_what_comes_with_gamelobby_is_valid(check):
    example = ROOT / "etc" / "gamelobby.toml"
    assert check(example) == f"{example}: valid\n"
    assert "playable by racer" in check(ROOT / "gamelobby/potato/racer/levels/hairpin")


@pytest.mark.parametrize(
    ("name", "content", "answer"),
    [
        ("a.ZIP", level_zip(), "valid, playable by racer; 263 bytes, SHA-256 "),
        ("a.zip", make_zip({"a.map": b"#"}), "valid; "),
        ("lobby.TOML", b"[ogc]\nport = 5", "valid\n"),
        ("lobby.toml.new", b"# All as usual.", "valid\n"),
        ("Track.TOML", TRACK, "a valid track, playable by racer; put it in a folder"),
    ],
    ids=range(5),
)
def test_a_good_file(check, name, content, answer):
    assert check(name, {name: content}).startswith(f"{name}: {answer}")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.toml", b'[potato]\nlevel = "nope"', "no level 'nope'"),
        ("a.toml", b'[http]\nendpoint = "bogus:1"', "cannot listen on bogus:1"),
        ("a.toml", b"[ogc]\nport = 28002", "cannot listen on UDP 28002"),
        ("a.toml", "a = 1".encode("utf-16"), "save this file as UTF-8"),
        ("a.zip", make_zip({"../x": b""}), "a.zip: member '../x'"),
        ("a.zip", make_zip({"track.toml": b"laps = 0"}), "laps must be"),
        ("track.toml", b"lap = 2", "unknown key 'lap'"),
        ("a.vl2", level_zip(), r"neither a level \(a folder or NAME\.zip\), a track"),
        ("a.zip", make_zip({"a": b"a"}, zipfile.ZIP_LZMA), "compressed with LZMA"),
    ],
    ids=range(9),
)
def test_a_bad_file(check, name, content, cause):
    with pytest.raises(GamelobbyError, match=cause):
        check(name, {name: content})


def test_a_lone_track_is_checked_without_its_neighbours(check):
    assert "a valid track" in check(
        "track.toml", {"track.toml": TRACK, "TRACK.toml": b""}
    )


def test_a_folder_of_levels_is_not_silently_taken_for_one(check):
    assert "checked as one level" in check("maps", {"maps/a.zip": level_zip()})


@pytest.mark.parametrize(
    ("setting", "note"),
    [
        ('allow-game = ["A, B"]', 'allow-game "A, B" is one name'),
        ('trust = ["0.0.0.0/0"]', "trust 0.0.0.0/0 exempts everyone"),
        ("[torque]\nexpiry = 60", "expiry"),
        ('levels = ["maps"]', "typo"),
        ('levels = ["maps/typo"]', "No levels in"),
    ],
)
def test_a_doubtful_setting_gets_the_note_that_start_up_logs(
    check, net, log, setting, note
):
    files = {"a.toml": setting.encode(), "maps/typo/track.toml": b"lap = 2"}
    first, last = check("a.toml", files).splitlines()
    assert note in first and last == "a.toml: valid"
    log.lines.clear()
    net.serve("--config", "a.toml")
    assert first.removeprefix("note: ") in log.lines


def test_levels_that_would_not_be_published_fail_a_configuration(check):
    with pytest.raises(GamelobbyError, match=r"a\.zip' is not published: it is not a"):
        check("a.toml", {"a.toml": b'levels = ["maps"]', "maps/a.zip": b""})


def test_the_state_folder_is_neither_a_level_nor_touched(check):
    Path("maps/state/empty").mkdir(parents=True)
    files = {"a.toml": b'levels = ["maps"]\nstate-dir = "maps/state"'}
    files |= {"maps/a.zip": level_zip(), "maps/state/.gamelobby-level-in-use": b""}
    assert check("a.toml", files) == "a.toml: valid\n"
    assert len(list(Path("maps/state").iterdir())) == 2


WORLD = b"""
class Picky:
    name, game = "picky", None
    def load(self, level): return level.read("track.toml")[999]
    def start(self, loaded): pass
"""


def test_a_world_is_found_as_the_server_finds_it(check):
    files = {"etc/a.toml": b'levels = "levels"\n[potato]\nworld = "nearby:Picky"'}
    files["etc/nearby.py"] = WORLD.replace(b"999", b"0")
    files["etc/levels/a.zip"] = level_zip()
    assert check("etc/a.toml", files).endswith("valid\n")
    with pytest.raises(GamelobbyError, match="here:Picky raised IndexError"):
        check("a.zip", {"a.zip": level_zip(), "here.py": WORLD}, "--world=here:Picky")
