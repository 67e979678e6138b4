"""Each way of installing, into an empty environment that borrows our dependencies."""

import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.e2e.process import BIN
from tests.support import program

ROOT = Path(__file__).parents[2]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--quiet"]


def run(*command, **how):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, **how
    ).stdout


@pytest.mark.parametrize("way", ["plain", "editable", "wheel", "git"])
def test_twistd_finds_everything_from_another_folder(twistd, tmp_path, way):
    source, python = tmp_path / "source", tmp_path / "env" / "bin" / "python"
    for name in ("gamelobby", "twisted", "etc"):
        clutter = shutil.ignore_patterns("__pycache__", "dropin.cache")
        shutil.copytree(ROOT / name, source / name, ignore=clutter)
    for name in ("setup.cfg", "pyproject.toml", "README.rst"):
        shutil.copy(ROOT / name, source)
    venv.create(tmp_path / "env")
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "zz-borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [python, "-m", "pip"]

    what = ["-e", source] if way == "editable" else [source]
    if way == "wheel":
        run(*pip, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source)
        what = list(tmp_path.glob("*.whl"))
    elif way == "git":
        git = [
            program("git"),
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
        ]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
            run(*git, *step, cwd=source)
        what = [f"git+{source.as_uri()}"]
    run(*pip, "install", *OFFLINE, "--ignore-installed", *what)
    if way != "editable":
        shutil.rmtree(source)

    where = run(
        python, "-c", "import gamelobby; print(gamelobby.__file__)", cwd=tmp_path
    )
    assert where.startswith(str(tmp_path))
    server = twistd(launcher=[python, BIN / "twistd", "-n", "--pidfile=", "gamelobby"])
    assert server.ports.keys() == {"ogc", "torque", "potato", "http"}
    assert server.get("/levels/hairpin.zip").startswith(b"PK")
    assert b"export" in server.get("/gamelobby.js") and b"<canvas" in server.get(
        "/play/"
    )
    if way != "editable":
        assert (tmp_path / "env/share/gamelobby/gamelobby.service").exists()
    assert b"raceway" in server.get("/") and b"--page" in server.get(
        "/static/style.css"
    )
