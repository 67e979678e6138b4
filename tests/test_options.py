import os
import re
import tomllib
from pathlib import Path

import attrs
import pytest

from gamelobby._service._options import Configuration, Section, keep_fixed, options_of
from gamelobby._service._options._groups import _USUAL
from gamelobby._service._sections import configuration, find_protocols
from gamelobby.config import Located, PartSettings, setting, subtable
from gamelobby.errors import ConfigError
from tests.support import Socket, fill, game

EXAMPLE = Path(__file__).parents[1] / "etc" / "gamelobby.toml"


def load(*arguments):
    config = configuration(find_protocols())
    config.parse(arguments)
    loaded = {type(settings): settings for settings in config.load().values()}
    for section, settings in config.load().items():
        if subtable := section.subtable():
            inner = getattr(settings, subtable.field)
            loaded[type(inner)] = inner
    return {
        option.dotted_key: getattr(loaded[section.settings], option.field.name)
        for section in config.sections()
        for option in options_of(section)
    }


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "g.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return f"--config={path}"

    return write


def test_the_published_defaults():
    assert (
        load().items()
        >= {
            "state-dir": Path("gamelobby-state"),
            "max-listings": 16384,
            "max-address-listings": 32,
            "list-burst": 131072,
            "list-rate": 4096,
            "list-total-rate": 2097152,
            "ogc.port": 11111,
            "ogc.expiry": 1800,
            "ogc.watch": 600,
            "torque.port": 28002,
            "torque.expiry": 300,
            "torque.poll": 60,
            "potato.port": 28080,
            "potato.rate": 60,
            "potato.max-players": 16,
            "potato.timeout": 15,
            "http.max-connections": 1024,
        }.items()
    )


def test_flags_override_the_file_which_overrides_defaults(file, tmp_path):
    config = file('levels = "maps"\ntrust = ["10.0.0.0/8"]\n[ogc]\nport = 1\nwatch = 2')
    values = load(config, "--ogc-port", "3", "--trust", "none", "--no-torque")
    assert [values[k] for k in ("ogc.port", "ogc.watch", "ogc.expiry")] == [3, 2, 1800]
    assert (values["trust"], values["torque.enabled"]) == ((), False)
    assert values["levels"] == (tmp_path / "maps",)


@pytest.mark.parametrize(
    ("key", "typed", "number"),
    [
        ("potato.round", "5m", 300),
        ("potato.round", " 5 Minutes ", 300),
        ("potato.round", "1h 30m", 5400),
        ("potato.round", "1.5h", 5400),
        ("potato.round", "500ms", 0.5),
        ("potato.round", "90", 90),
        ("world.wait", "0s", 0),
        ("levels-max-size", "256MB", 256_000_000),
        ("levels-max-size", "256 MiB", 256 << 20),
        ("levels-max-size", "1.5g", 3 << 29),
        ("list-rate", "4096", 4096),
    ],
)
def test_times_and_sizes_take_units(file, key, typed, number):
    assert load(file(f'{key} = "{typed}"'))[key] == number
    assert load(f"--{key.replace('.', '-')}={typed}")[key] == number


def test_the_message_may_have_two_lines(file):
    config = file(b'[site]\r\nmessage = """\r\nOne\r\nTwo\r\n"""')
    for given in (config, "--site-message=One\r\nTwo"):
        assert load(given)["site.message"] == "One\nTwo"


def test_help_has_the_usual_settings_first_and_the_tuning_last():
    shown = configuration(find_protocols()).help()
    _, _, usual, *others, tuning, _ = shown.split("\n\n")
    assert re.findall(r"(?m)^  --", usual) == ["  --"] * len(_USUAL)
    assert "--public-address" in usual and "--no-potato" in usual
    assert "--ogc-port" in "".join(others) and "--list-burst" in tuning


def test_a_file_as_people_save_it(file):
    messy = b'\xef\xbb\xbf[Potato] \r\n  MAX_PLAYERS = 3\r\nname = " x "\r\n'
    assert load(file(messy)) == load("--potato-max-players=3", "--potato-name=x")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[ogc]\nprot = 1", r"unknown key ogc.prot \(did you mean ogc.port"),
        ("[ogcc]", "unknown key ogcc"),
        ('[ogc]\nport = "1"', "ogc.port: expected a whole number.*without quotes"),
        ("[potato]\nname = My server\n", "Invalid value .at line 2.*need quotes"),
        ("[torque]\r\nno-verify = True", "at line 2.*lower case"),
        ("[potato]\nround = 5m", "at line 2.*units need quotes"),
        ('[potato]\nround = "5MB"', "in seconds, or a time such as 5m"),
        ('levels-max-size = "1,5 GB"', "in bytes, or a size such as 256MB"),
        ('[potato]\nrate = "5m"', "potato.rate: expected a number"),
        ('[potato]\nname = "a\\nb"', "control character"),
        ('[site]\nmessage = "a\\u001bb"', "control character"),
        ("[ogc]\nport = 1.5", "ogc.port"),
        ("[ogc]\nport = true", "ogc.port"),
        ("[ogc]\nport = 70000", "from 0 to 65535"),
        ("[ogc]\nexpiry = nan", "ogc.expiry"),
        ("[ogc]\nport = 1\nPORT = 2", "twice"),
        ('[ogc]\nenabled = "false"', "ogc.enabled: expected true or false"),
        ('interface = ["localhost"]', "interface: 'localhost' is not an IP address"),
        ("trust = [1]", "trust: expected text"),
        ("[ogc", "line 1|end of document"),
        ("a = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_names_its_key(file, content, cause):
    with pytest.raises(ConfigError, match=rf"g\.toml: .*({cause})"):
        load(file(content))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--ogc-prot=1"], "did you mean --ogc-port"),
        (["--ogc-port"], "expected one argument"),
        (["--potato-rate", "inf"], "--potato-rate"),
        (["--map-address", "10.0.0.1"], "INNER=OUTER"),
        (["--public-address", "0.0.0.0"], "nobody can reach"),
        (["--public-address=1.1.1.1", "--public-address=2.2.2.2"], "each family"),
        (["--redis=redis://host", "--redis-ca=ca.pem"], "needs rediss"),
        (["--config", "/nonexistent"], "cannot read /nonexistent"),
        (["--redis", "redis://:hunter2@host:port"], "^--redis: expected [^2]*$"),
    ],
)
def test_a_bad_flag_is_named(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        load(*arguments)


def test_the_example_file_is_the_defaults_and_shows_every_setting(file):
    paragraphs = (
        each if "Example" in each else re.sub(r"(?m)^#(?=\w)", "", each)
        for each in EXAMPLE.read_text().split("\n\n")
    )
    assert load(file("\n".join(paragraphs))) == load()
    uncommented = re.sub(r"(?m)^#(?=\w)", "", EXAMPLE.read_text())
    keys = set()
    for name, value in tomllib.loads(uncommented).items():
        keys |= (
            {f"{name}.{key}" for key in value} if isinstance(value, dict) else {name}
        )
    assert keys == load(file(uncommented)).keys()


def test_reload_applies_what_it_can_and_names_the_rest(net, file):
    server = net.serve(file(""), "--max-listings", "9")
    fill(server, 1, b"Doom")
    file('allow-game = "Tetris"\nmax-listings = 1\n[ogc]\nport = 1\nexpiry = 5')
    assert server.admin("reload") == "reloaded; a restart is needed for ogc.port"
    Socket(net, server, "ogc").ask(game())
    assert [server.registry.get(id).game for id in server.registry.ids()] == [
        b"Potato",
        b"Tetris",
    ]
    net.advance(5)
    assert server.registry.ids() == [1]


@pytest.mark.parametrize("bad", ["oops", '[potato]\nlevel = "missing"'])
def test_a_bad_reload_changes_nothing(net, file, log, bad):
    server = net.serve(file(""))
    file(f"[ogc]\nexpiry = 1\n{bad}")
    with pytest.raises(ConfigError, match="kept the old settings"):
        server.admin("reload")
    Socket(net, server, "ogc").ask(game(), wait=5)
    assert server.registry.ids(b"tetris") and len(log.containing("kept the old")) == 1


@attrs.frozen
class ChessSettings:
    clock: int = setting(5, "Minutes each.", live=True)
    size: int = setting(8, "Squares a side.")
    motto: str = setting("", "A motto.")
    board: Path | None = setting(None, "A picture.")


@attrs.frozen(kw_only=True)
class ClubSettings(PartSettings):
    game: Located = setting(Located("chess"), "What is played.")
    verify: bool = setting(True, "Do not check moves.")
    key: tuple[str, ...] = setting((), "A door key.", secret=True)
    rules: object = subtable("rules", "The rules")


CLUB = Section(
    "club", "Club", ClubSettings, lambda club: {"chess": ChessSettings}.get(club.game)
)


def club(*arguments):
    config = Configuration([CLUB])
    config.parse(arguments)
    return config.load()[CLUB]


def test_a_subtable_has_flags_keys_and_help(file, capsys):
    config = file("[Rules]\nclock = 3\nsize = 6")
    assert club(config, "--rules-clock", "9").rules == ChessSettings(9, 6)
    assert club("--club-game=go").rules is None
    assert club(config, "--no-club").rules is None
    with pytest.raises(SystemExit):
        club("--help")
    shown = " ".join(capsys.readouterr().out.split())
    assert "--rules-size N" in shown and "--rules-motto TEXT A motto. --" in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--rules-clok", "1"], "did you mean --rules-clock"),
        (["--rules-clock", "1", "--bogus"], "unknown option --bogus"),
        (["--no-club", "--rules-clock", "1", "--bogus"], "unknown option --bogus"),
        (["--rules-clock=0"], "--rules-clock: expected"),
        (["--club-game=go", "--rules-clock=1"], "unknown option --rules-clock"),
    ],
)
def test_a_bad_flag_of_a_subtable_is_named(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        club(*arguments)


def test_a_subtable_reloads_only_what_is_live():
    wanted = club("--rules-clock=1", "--rules-size=4")
    merged, held_back = keep_fixed({CLUB: club()}, {CLUB: wanted})
    assert (merged[CLUB].rules, held_back) == (ChessSettings(1, 8), ["rules.size"])
    merged, held_back = keep_fixed({CLUB: club()}, {CLUB: club("--club-game=go")})
    assert (merged[CLUB], held_back) == (club(), ["club.game"])


def test_a_setting_that_is_on_has_a_flag_that_turns_it_off():
    assert club().verify
    assert not club("--club-no-verify").verify


def test_located_text_knows_its_folder(file, tmp_path):
    assert club(file('club.game = "go"')).game.folder == tmp_path
    assert club("--club-game=go").game.folder == Path.cwd()


def test_a_secret_may_be_a_credential(tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "club.game").write_text("go")
    (tmp_path / "club.key").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    assert (club().key, club().game) == (("one", "two"), "chess")
    assert club("--club-key=three").key == ("three",)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="it needs /dev/fd")
def test_the_file_may_be_a_pipe():
    """A shell's ``--config <(command)`` can be read only once."""
    reading, writing = os.pipe()
    os.write(writing, b"[rules]\nclock = 3")
    os.close(writing)
    config = Configuration([CLUB])
    with open(reading):
        config.parse([f"--config=/dev/fd/{reading}"])
        assert [config.load()[CLUB].rules.clock for _ in ("start", "reload")] == [3, 3]


def test_the_file_may_be_in_the_home_folder(file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    file("[rules]\nclock = 3")
    assert club("--config=~/g.toml").rules.clock == 3
