"""
The operator's manual, run as it is written.

Absolute paths are moved under a temporary folder, and the server is given free ports on
loopback. Installing the package is left to test_install.py, and ``apt-get`` and
``certbot`` are not run.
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
import urllib.request
from pathlib import Path
from urllib.error import HTTPError

import pytest

from tests.e2e.manual import ROOT, blocks, replaced, written_to
from tests.e2e.process import BIN, FREE_PORTS, Process, cli, eventually
from tests.e2e.test_admin import Receiver, client, tell
from tests.support import game, program

OURSELVES = f"{os.geteuid()} {os.getegid()}"
PRIVATE = ["--interface=127.0.0.1", *FREE_PORTS]
# What Debian has, with the packages that the page names.
_FOLDERS = """
    etc/cron.daily etc/default etc/letsencrypt etc/logrotate.d etc/nginx/sites-enabled
    etc/profile.d etc/prometheus etc/systemd/system opt/gamelobby usr/local/bin
    var/backups var/lib var/log
"""


class Machine:
    """A folder that stands for a machine's root, and a stand-in for its systemctl."""

    def __init__(self, root):
        self.root, self.server = root, None
        for folder in _FOLDERS.split():
            (root / folder).mkdir(parents=True)
        (root / "opt/gamelobby/bin").symlink_to(BIN)
        share = shutil.copytree(ROOT / "etc", root / "opt/gamelobby/share/gamelobby")
        for file in (share / "gamelobby.service", share / "gamelobby.logrotate"):
            text = self.moved(file.read_text())
            file.write_text(text.replace("su root root", f"su {OURSELVES}"))
        self.state = root / "var/lib/gamelobby"
        self.log = root / "var/log/gamelobby.log"

    def moved(self, text):
        text = text.replace("tcp:28080:", "tcp:0:").replace("-C / ", f"-C {self.root} ")
        return re.sub(r"(?<![\w.])/(?=(etc|opt|usr|var)/)", f"{self.root}/", text)

    def follow(self, heading, *changes, block=None):
        """Run the commands under a heading of the page, and return their output."""
        found = blocks("deployment", "sh", heading)
        script = "\n".join(found) if block is None else found[block]
        script = replaced(self.moved(script.replace("\\\n", "")), *changes)
        output = ""
        for command in re.findall(r"(?m)^.*<<'END'\n(?s:.*?)^END$|^.+", script):
            if match := re.fullmatch(r"systemctl (\w+) .*gamelobby", command):
                self.systemctl(match[1])
            elif not re.search("^systemctl|^apt-get|pip install", command):
                output += self.shell(command)
        return output

    def shell(self, command):
        """Run a command as in a new login, far from any checkout."""
        login = f"for f in {self.root}/etc/profile.d/*; do [ ! -f $f ] || . $f; done\n"
        path = f"{self.root}/usr/local/bin:/usr/bin:/bin"
        done = subprocess.run(
            login + command,
            shell=True,
            cwd=self.root,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, (command, done.stderr)
        return done.stdout

    def port(self, protocol):
        ports = re.findall(
            rf"{protocol} listening on \S+ \S+:(\d+)", self.log.read_text()
        )
        return int(ports[-1])

    def admin(self, *words):
        return tell(self.state, *words)

    def unit(self, key):
        text = (self.root / "etc/systemd/system/gamelobby.service").read_text()
        return re.findall(rf"(?m)^{key}=-?(.*)", text)

    def systemctl(self, verb):
        assert verb in ("enable", "start", "stop", "restart")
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
def new_machine():
    """Return a function that makes a machine, and installs the package on it."""
    machines = []

    def make():
        machines.append(Machine(Path(folder, str(len(machines)))))
        machines[-1].follow("Install")
        return machines[-1]

    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield make
        for server in filter(None, (machine.server for machine in machines)):
            server.kill()
            server.wait()


def test_systemd_finds_no_fault_in_the_unit_which_waits_for_the_start(new_machine):
    machine = new_machine()
    unit = machine.root / "opt/gamelobby/share/gamelobby/gamelobby.service"
    assert machine.shell(f"{program('systemd-analyze')} verify {unit} 2>&1") == ""
    assert "\nTimeoutStartSec=infinity\n" in unit.read_text()


def test_a_servers_life_on_two_machines(new_machine, keep):
    program("sqlite3"), program("promtool")
    old = new_machine()
    assert "valid" in old.follow("Settings")
    assert old.follow("Start the service").startswith("status: ok\n")
    assert old.shell(*old.unit("ExecReload")) == "reloaded\n"
    # The next test runs nginx.
    (old.root / "etc/nginx/sites-enabled/gamelobby").touch()

    hook = keep(Receiver())
    old.follow("Secrets", ("https://discord.com/api/webhooks/ID/TOKEN", hook.url))
    keep(socket.socket(type=socket.SOCK_DGRAM)).sendto(
        game(), ("127.0.0.1", old.port("ogc"))
    )

    assert "SUCCESS" in old.follow("Prometheus")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{old.port('http')}/metrics") as scrape:
        assert b'gamelobby_listings{protocol="ogc"} 1' in scrape.read()

    assert old.follow("Back up") == "ok\n"
    assert not list(old.state.glob("backup*"))
    assert "Alice" in eventually(lambda: hook.bodies)[0]["content"]
    old.admin("ban", "100.9.9.9", "kept")
    old.follow("Move to a new machine", block=0)

    machine = new_machine()
    (old.root / "gamelobby.tar.gz").rename(machine.root / "gamelobby.tar.gz")
    machine.follow("Move to a new machine", block=1)
    cron = machine.root / "etc/cron.daily/gamelobby"
    cron.write_text(replaced(cron.read_text(), (str(old.root), str(machine.root))))
    machine.follow("Start the service")
    machine.admin("hide", "lost")
    machine.follow("Restore")
    assert "valid" in machine.follow("Upgrade")
    status = machine.admin("status")
    assert status.startswith("status: ok\n") and "webhook: ok" in status
    assert "lost" not in status and "Alice" in machine.admin("list")
    assert "kept" in machine.follow("The saved state")

    assert not re.search("Traceback|secret", machine.log.read_text())
    logrotate = f"{program('logrotate')} --state {machine.root}/rotations --force"
    # On Ubuntu, the log's folder is writable by others than root.
    machine.log.parent.chmod(0o777)
    machine.follow("Log files", ("logrotate --force", logrotate))
    machine.admin("unban", "100.9.9.9")
    assert machine.log.with_suffix(".log.1.gz").exists()
    assert re.fullmatch(r"[^\0\n]+Admin: unbanned .*\n", machine.log.read_text())


def test_a_daemon_under_another_user(new_machine):
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    nobody = pwd.getpwnam("nobody")
    machine = new_machine()
    machine.follow("Settings")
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


def test_the_first_try_at_moderation(twistd, keep, tmp_path):
    server = twistd("--site-url=https://lobby.example.org")
    (announce,) = blocks("moderation", "sh", "Try it")
    name, *words = shlex.split(replaced(announce, ("localhost", server.at("ogc"))))
    keep(Process(tmp_path / "host", [BIN / name, *words]))
    server.expect("Free MONEY")
    _, *steps = re.split(r"(?m)^\$ ", "\n".join(blocks("moderation", "console")) + "\n")
    for command, _, expected in (step.partition("\n") for step in steps):
        _, verb, *words = shlex.split(
            command.replace("localhost:28080", server.at("http"))
        )
        if verb == "admin":
            _, output, errors = client(server.folder, *words)
        else:
            done = cli(verb, *words)
            output, errors = done.stdout, done.stderr
        pattern = re.escape(expected).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, output), (command, output, errors)


@pytest.mark.parametrize("prefix", ["", "/servers"])
def test_nginx_in_front_of_the_pages_settings(behind_nginx, tmp_path, prefix):
    settings = replaced(written_to("/etc/gamelobby.toml"), ("tcp:28080:", "tcp:0:"))
    (tmp_path / "a.toml").write_text(settings)
    _, nginx = behind_nginx(f"--config={tmp_path / 'a.toml'}", prefix=prefix)
    assert b"We play at 20:00 UTC." in nginx.get("")
    claim = {"X-Forwarded-For": "127.0.0.1"}
    assert json.loads(nginx.get("/api/why", claim))["address"] == "100.1.1.1"
    with pytest.raises(HTTPError, match="403") as refusal:
        nginx.get("/metrics", claim)
    refusal.value.close()
