"""
The operator's manual, run as it is written.

Absolute paths are moved under a temporary folder, and the server is given free ports on
loopback. Installing the package is left to test_install.py.
"""

import json
import os
import pwd
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.e2e.manual import ROOT, blocks
from tests.e2e.process import BIN, FREE_PORTS, Process, Twistd, cli, eventually
from tests.e2e.test_admin import Receiver, client, tell
from tests.support import game, program

OURSELVES = f"{os.geteuid()} {os.getegid()}"
PRIVATE = ["--interface=127.0.0.1", *FREE_PORTS]


class Machine:
    """A folder that stands for a machine's root, and a stand-in for its systemctl."""

    def __init__(self, root):
        self.root, self.server = root, None
        for folder in ("etc/systemd/system", "etc/logrotate.d", "opt/gamelobby"):
            (root / folder).mkdir(parents=True)
        for folder in ("var/lib", "var/log", "var/backups"):
            (root / folder).mkdir(parents=True)
        (root / "opt/gamelobby/bin").symlink_to(BIN)
        self.checkout = root / "checkout"
        shutil.copytree(ROOT / "etc", self.checkout / "etc")
        for kind in ("service", "logrotate"):
            file = self.checkout / f"etc/gamelobby.{kind}"
            text = self.moved(file.read_text())
            file.write_text(text.replace("su root root", f"su {OURSELVES}"))
        self.state = root / "var/lib/gamelobby"
        self.log = root / "var/log/gamelobby.log"

    def moved(self, text):
        return re.sub(r"(?<!\w)/(?!dev/null)(?=\w)", f"{self.root}/", text)

    def follow(self, heading, *changes):
        """Run the commands under a heading of the page, and return their output."""
        script = "\n".join(blocks("deployment", "sh", heading)).replace("\\\n", "")
        script = self.moved(script)
        for old, new in changes:
            script = script.replace(old, new)
        output = ""
        for line in script.splitlines():
            if line.startswith("systemctl"):
                self.systemctl(line.split()[1])
            elif "pip install" not in line:
                output += self.shell(line)
        return output

    def shell(self, line):
        done = subprocess.run(
            line, shell=True, cwd=self.checkout, capture_output=True, text=True
        )
        assert done.returncode == 0, (line, done.stderr)
        return done.stdout

    def admin(self, *words):
        return tell(self.state, *words)

    def unit(self, key):
        text = (self.root / "etc/systemd/system/gamelobby.service").read_text()
        return re.findall(rf"(?m)^{key}=-?(.*)", text)

    def systemctl(self, verb):
        assert verb in ("enable", "start", "stop", "restart", "daemon-reload")
        if verb in ("stop", "restart"):
            self.shell(*self.unit("ExecStop"))
            assert self.server.poll() == 0
        if verb in ("enable", "start", "restart"):
            self.start()

    def start(self):
        credentials = Path(tempfile.mkdtemp(dir=self.root))
        for name, source in (each.split(":") for each in self.unit("LoadCredential")):
            if (path := self.root / "etc/credstore" / source).exists():
                shutil.copy(path, credentials / name)
        assert self.unit("Type") == ["notify"]
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
            self.log.open("ab") as log,
        ):
            manager.bind(str(credentials / "notify"))
            manager.settimeout(60)
            told = {
                "NOTIFY_SOCKET": manager.getsockname(),
                "CREDENTIALS_DIRECTORY": str(credentials),
            }
            command = [*shlex.split(*self.unit("ExecStart")), *PRIVATE]
            self.server = subprocess.Popen(
                command, cwd=self.root, env=os.environ | told, stdout=log
            )
            assert manager.recv(100) == b"READY=1"
        with socket.socket(socket.AF_UNIX) as at_once:
            at_once.connect(str(self.state / "admin.sock"))


@pytest.fixture
def machine():
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        machine = Machine(Path(folder))
        yield machine
        if machine.server:
            machine.server.kill()
            machine.server.wait()


def test_systemd_finds_no_fault_in_the_unit(machine):
    unit = machine.checkout / "etc/gamelobby.service"
    assert machine.shell(f"{program('systemd-analyze')} verify {unit} 2>&1") == ""


def test_a_servers_life_under_systemd(machine, keep):
    program("sqlite3")
    logrotate = f"{program('logrotate')} --state {machine.root}/rotations --force"
    assert machine.follow("Install under systemd").startswith("status: ok\n")
    assert machine.shell(*machine.unit("ExecReload")) == "reloaded\n"

    hook = keep(Receiver())
    (machine.checkout / "webhook.txt").write_text(f"{hook.url}\r\n")
    machine.follow("Secrets")
    port = re.findall(r"ogc listening on UDP \S+:(\d+)", machine.log.read_text())[-1]
    keep(socket.socket(type=socket.SOCK_DGRAM)).sendto(game(), ("127.0.0.1", int(port)))

    machine.admin("hide", "kept")
    assert machine.follow("Back up").endswith(" bytes)\nok\n")
    assert not list(machine.state.glob("backup*"))
    machine.admin("hide", "lost")
    assert "Alice" in eventually(lambda: hook.bodies)[0]["content"]
    machine.follow("Restore")
    assert "valid" in machine.follow("Upgrade")
    status = machine.admin("status")
    assert status.startswith("status: ok\n") and status.endswith('\nhidden: "kept"')
    assert "lost" not in status and "Alice" in machine.admin("list")

    assert not re.search("Traceback|secret", machine.log.read_text())
    # On Ubuntu, the log's folder is writable by others than root.
    machine.log.parent.chmod(0o777)
    machine.follow("Log files", ("logrotate --force", logrotate))
    machine.admin("unhide", "kept")
    assert machine.log.with_suffix(".log.1.gz").exists()
    assert re.fullmatch(r"[^\0\n]+Admin: unhid .*\n", machine.log.read_text())


def test_a_daemon_under_another_user(machine):
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    nobody = pwd.getpwnam("nobody")
    shutil.copy(ROOT / "etc/gamelobby.toml", machine.root / "etc")
    try:
        output = machine.follow(
            "Without systemd",
            ("-o gamelobby", "-o nobody"),
            ("--uid gamelobby", "--uid nobody"),
            ("--config", f"{shlex.join(PRIVATE)} --config"),
        )
    finally:
        if (pid_file := machine.state / "twistd.pid").exists():
            os.kill(int(pid_file.read_text()), 9)
    assert output.startswith("status: ok\n") and not pid_file.exists()
    assert (machine.state / "state.sqlite").stat().st_uid == nobody.pw_uid
    log = (machine.root / "var/log/gamelobby/twistd.log").read_text()
    assert "Server Shut Down" in log and "Traceback" not in log


def test_the_first_hour(tmp_path, keep):
    (tmp_path / "lobby.toml").write_text(*blocks("first-hour", "toml"))
    _, *steps = re.split(r"(?m)^\$ ", "\n".join(blocks("first-hour", "console")) + "\n")
    server = None
    for command, _, expected in (step.partition("\n") for step in steps):
        if server:
            command = command.replace("localhost:28080", server.at("http"))
            command = command.replace("--ogc localhost", f"--ogc {server.at('ogc')}")
        name, verb, *arguments = shlex.split(command)
        launcher = [BIN / name, verb, *arguments]
        if verb == "serve":
            server = keep(Twistd(tmp_path, launcher=launcher, interfaces=()))
        elif verb == "announce":
            keep(Process(tmp_path / "host", launcher))
            server.expect(re.escape(*blocks("first-hour", "text")))
        else:
            if verb == "admin":
                _, output, errors = client(tmp_path, *arguments)
            else:
                done = cli(verb, *arguments, cwd=tmp_path)
                output, errors = done.stdout, done.stderr
            pattern = re.escape(expected).replace(re.escape("..."), ".*")
            assert re.fullmatch(pattern, output, re.DOTALL), (command, errors)
    assert server.process.wait(20) == 0


@pytest.mark.parametrize("prefix", ["", "/servers"])
def test_nginx_passes_on_the_visitors_address(behind_nginx, prefix):
    _, nginx = behind_nginx("--no-potato", prefix=prefix)
    assert json.loads(nginx.get("/api/why"))["address"] == "100.1.1.1"
    assert b"Why am I not listed?" in nginx.get("")
