"""The manual is read as plain files, so what it repeats from the code must be true."""

import pkgutil
import re
import runpy
import textwrap
from pathlib import Path

import pytest

import gamelobby
from tests.released.surface import served

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text("utf-8") for path in (ROOT / "docs").glob("*.rst")}
BLOCKS = [
    pytest.param(bool(excerpt), path, textwrap.dedent(code), id=f"{name}:{path}")
    for name, text in sorted(PAGES.items())
    for excerpt, path, code in re.findall(
        r":caption: (From )?(\S+/\S+)\n\n((?:   .*\n|\n)+)", text
    )
]


def lines(code):
    return "\n".join(line.strip() for line in code.strip().splitlines())


@pytest.mark.parametrize(("excerpt", "path", "code"), BLOCKS)
def test_code_in_the_manual_is_the_file_that_it_names(excerpt, path, code):
    whole = (ROOT / path).read_text("utf-8")
    if excerpt:
        assert lines(code) in lines(whole)
    else:
        assert code.strip() == whole.strip()


def test_no_page_includes_what_a_plain_reader_cannot_see():
    assert BLOCKS
    assert [name for name, text in PAGES.items() if "include::" in text] == []


def test_the_reference_of_settings_is_up_to_date():
    page = runpy.run_path(ROOT / "docs" / "make_settings.py")["page"]
    assert PAGES["settings.rst"] == page()


def test_every_metric_is_in_the_manual():
    names = {
        re.sub(r"^gamelobby_|(_bucket|_count|_sum)?(\{.*)?$", "", sample)
        for sample in served()
        if sample.startswith("gamelobby_")
    }
    assert names - set(re.findall(r"``(\w+)", PAGES["monitoring.rst"])) == set()


def test_every_public_module_is_in_the_api():
    modules = {
        module.name.removeprefix("gamelobby.")
        for module in pkgutil.walk_packages(gamelobby.__path__, "gamelobby.")
        if "._" not in module.name
    }
    shown = re.findall(r"automodule:: gamelobby\.(\S+)", PAGES["api.rst"])
    assert modules - set(shown) <= {"cli", "torque.nat", "web"}


def test_the_readme_links_to_every_page():
    linked = re.findall(r"<docs/(\S+\.rst)>", (ROOT / "README.rst").read_text("utf-8"))
    assert set(linked) == set(PAGES) - {"index.rst"}
