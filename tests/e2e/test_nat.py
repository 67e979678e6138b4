"""Joining through Linux's own NAT, in network namespaces that lead nowhere else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.process import BIN, Process, Twistd, eventually
from tests.support import program

MASTER = "203.0.113.5"
# Without the input filter, an early punch would make the router change the port.
RULES = """
table ip home {{
  chain outward {{ type nat hook postrouting priority 100; oifname "wan" {}; }}
  chain inward {{ type filter hook input priority 0; iifname "wan" ct state new drop; }}
}}
"""


class Namespace(Process):
    """A network namespace with no name, which lasts as long as its one process."""

    def __init__(self, folder):
        super().__init__(
            folder, ["unshare", "--net", "sh", "-c", "echo in; exec sleep 300"]
        )
        self.expect("^in")
        self.enter = ["nsenter", f"--net=/proc/{self.process.pid}/ns/net"]
        self.ip("link set lo up")

    def run(self, *command, text=None):
        subprocess.run([*self.enter, *command], input=text, text=True, check=True)

    def ip(self, *lines):
        self.run(program("ip"), "-batch", "-", text="\n".join(lines) + "\n")

    def join(self, name, other, other_name):
        """Lay a cable to another namespace."""
        far_end = f"peer name {other_name} netns {other.process.pid}"
        self.ip(f"link add {name} type veth {far_end}", f"link set {name} up")
        other.ip(f"link set {other_name} up")


@pytest.fixture
def internet(tmp_path, keep):
    if sys.platform != "linux":
        pytest.skip("network namespaces need Linux")
    program("nsenter")
    script = f"""
        {program("ip")} link add name near type veth peer name far
        {program("ip")} link add name net type bridge
        echo 1 >/proc/sys/net/ipv4/ip_forward
        {program("nft")} -f -
    """
    trial = subprocess.run(
        [program("unshare"), "--net", "sh", "-ec", script],
        input=RULES.format("masquerade random"),
        capture_output=True,
        text=True,
    )
    if trial.returncode:
        pytest.skip(f"may not make network namespaces with NAT: {trial.stderr.strip()}")
    namespace = keep(Namespace(tmp_path / "internet"))
    namespace.ip(
        "link add net type bridge", f"addr add {MASTER}/24 dev net", "link set net up"
    )
    return namespace


def test_players_behind_routers_join_a_host_behind_another(internet, tmp_path, keep):
    master = keep(
        Twistd(
            tmp_path / "master",
            "--no-potato",
            "--torque-relay-ports=28100-28109",
            launcher=[*internet.enter, BIN / "twistd", "-n", "--pidfile=", "gamelobby"],
            interfaces=(),
        )
    )

    def start(role, number, translation):
        router, home = (keep(Namespace(tmp_path / f"{x}{number}")) for x in "rh")
        internet.join(f"to{number}", router, "wan")
        internet.ip(f"link set to{number} master net")
        router.join("lan", home, "eth")
        router.ip(
            f"addr add 203.0.113.{number}/24 dev wan", "addr add 192.168.1.1/24 dev lan"
        )
        router.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        router.run(program("nft"), "-f", "-", text=RULES.format(translation))
        home.ip("addr add 192.168.1.2/24 dev eth", "route add default via 192.168.1.1")
        game = [
            "-m",
            "tests.torque.openmbu_program",
            role,
            MASTER,
            master.ports["torque"],
        ]
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        return keep(
            Process(tmp_path / role, [*home.enter, sys.executable, *game], env=env)
        )

    host = start("host", 10, "masquerade")
    eventually(lambda: "Alice" in master.admin("list").stdout, 60)
    direct = start("click", 20, "masquerade")
    direct.expect(r"connected to 203\.0\.113\.10\n", 60)
    relayed = start("code", 30, "masquerade random")
    relayed.expect(rf"connected to {MASTER}\n", 60)
    host.expect("2 players sent their files")
    assert "relays: 1 of 5; 1 granted" in master.admin("status").stdout
    eventually(lambda: "did not answer" in master.admin("why", "203.0.113.10").stdout)
    assert "Traceback" not in master.log
