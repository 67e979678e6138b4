import pytest
from hypothesis import given
from hypothesis import strategies as st

from gamelobby.text import cut, name_key, parse_encoding, printable, readable

SCOTLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"


@pytest.mark.parametrize(
    "name",
    [SCOTLAND, FAMILY, "\U0001fae8", "שלום\u200f (1)", "東京\u3000夜", "می\u200cخواهم"],
)
def test_what_is_harmless_is_shown(name):
    assert readable(name) == printable(name) == name


@pytest.mark.parametrize("bad", "\0\n\r\x1b\x7f\x85\x9b\u2028\u202e\u2067\udc80")
def test_what_could_do_harm_is_replaced(bad):
    assert readable(f"a{bad}b") == printable(f"a{bad}b") == "a\ufffdb"


def test_colour_codes_and_padding_are_dropped():
    assert readable("\x01\x01  \x10\x03Red\x0e team\x11 ") == "Red team"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Élan", "e\u0301LAN"),
        ("Élan", "elan"),
        ("\uff33\uff30\uff21\uff2d", "spam"),
        ("s\u200bp\u00ada\u2060m\u3164", "spam"),
        ("\x01 \x03sp\x0bam ", "spam"),
        ("a \u3000\u2800b", "a b"),
        ("Straße", "STRASSE"),
        ("Łódź Søren", "lodz soren"),
        ("\U0001d412\U0001d429\U0001d41a\U0001d426", "spam"),
        ("ЯМА", "яма"),
        ("ｶﾞ", "ガ"),
    ],
)
def test_the_same_name(one, other):
    assert name_key(one) == name_key(other)


@pytest.mark.parametrize(("one", "other"), [("が", "か"), ("कि", "क"), ("a b", "ab")])
def test_different_names(one, other):
    assert name_key(one) != name_key(other)


def test_names_sort_as_they_are_read():
    names = ["apple", "  Mango", "\x01Zebra", "арена", "Яма"]
    assert sorted(set(names), key=name_key) == names != sorted(names)


@given(st.text(), st.integers(0, 40))
def test_valid_text_stays_valid_wherever_it_is_cut(text, size):
    part = cut(text.encode(), size)
    assert len(part) <= size and text.startswith(part.decode())
    assert (part.decode() == text) == (len(text.encode()) <= size)


@pytest.mark.parametrize("last", [SCOTLAND, FAMILY, "e\u0301", "\U0001f1eb\U0001f1f7"])
def test_what_a_reader_sees_as_one_character_is_not_split(last):
    raw = f"ab{last}".encode()
    assert {cut(raw, size) for size in range(2, len(raw))} == {b"ab"}


def test_bytes_that_are_not_text_are_cut_at_the_size():
    assert cut(b"Espa\xf1ol \xf1\xf1\xf1", 9) == b"Espa\xf1ol \xf1"


@pytest.mark.parametrize(
    "name", ["utf-16", "utf-8-sig", "cp037", "idna", "base64", "rot13", "nonsense"]
)
def test_an_encoding_must_keep_ascii(name):
    assert parse_encoding("Latin1") == "iso8859-1"
    with pytest.raises(ValueError, match="not an encoding"):
        parse_encoding(name)
