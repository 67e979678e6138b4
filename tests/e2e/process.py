"""Real processes on loopback. The benchmarks use these too."""

import http.client
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

BIN = Path(sys.executable).parent
FREE_PORTS = ["--ogc-port=0", "--torque-port=0", "--potato-port=0"]


def eventually(condition, seconds=20):
    """Poll until *condition* returns something true, and return that."""
    end = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def cli(*arguments, **how):
    command = [BIN / "gamelobby", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **how)


class Process:
    """A program whose output goes to a file in its own folder."""

    def __init__(self, folder, command, **how):
        self.folder, self.command, self.how = Path(folder), command, how
        self.folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self):
        with (self.folder / "output").open("wb") as output:
            self.process = subprocess.Popen(
                list(map(str, self.command)),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                **self.how,
            )

    @property
    def log(self):
        return (self.folder / "output").read_text(errors="replace")

    def expect(self, pattern, seconds=30):
        try:
            eventually(
                lambda: self.process.poll() is not None or re.search(pattern, self.log),
                seconds,
            )
        finally:
            if not (match := re.search(pattern, self.log)):
                self.kill()
                raise RuntimeError(f"no {pattern!r} in:\n{self.log[-3000:]}")
        return match

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(20)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()


class Twistd(Process):
    """
    ``twistd gamelobby`` on free ports, which it keeps when started again.

    :param metrics: Whether to let loopback read ``/metrics``, unless the options name
        a settings file or whom to trust.
    """

    def __init__(
        self,
        folder,
        *options,
        launcher=None,
        interfaces=("127.0.0.1",),
        metrics=True,
        **how,
    ):
        launcher = launcher or [BIN / "twistd", "-n", "--pidfile=", "gamelobby"]
        where = [f"--interface={each}" for each in interfaces]
        if metrics and not any(
            str(x).startswith(("--trust", "--config")) for x in options
        ):
            where += ["--trust=127.0.0.0/8", "--trust=::1"]
        super().__init__(folder, [*launcher, *where, *FREE_PORTS, *options], **how)
        self.command += [f"--{name}-port={port}" for name, port in self.ports.items()]

    def start(self):
        super().start()
        self.expect("This is gamelobby")
        found = re.findall(r"(\w+) listening on (?:UDP|TCP) \S+:(\d+)", self.log)
        self.ports = {name: int(port) for name, port in found}

    def at(self, name):
        return f"127.0.0.1:{self.ports[name]}"

    def udp(self, name, source="127.0.0.1", to="127.0.0.1"):
        sock = socket.socket(
            socket.AF_INET6 if ":" in to else socket.AF_INET, socket.SOCK_DGRAM
        )
        sock.settimeout(10)
        sock.bind((source, 0))
        sock.connect((to, self.ports[name]))
        return sock

    def get(self, path, **headers):
        with closing(
            http.client.HTTPConnection(self.at("http"), timeout=30)
        ) as connection:
            connection.request("GET", path, headers=headers)
            return connection.getresponse().read()

    def games(self, query=""):
        return json.loads(self.get(f"/api/games?{query}"))["games"]

    def health(self):
        return json.loads(self.get("/healthz"))["status"]

    def metric(self, sample):
        text = self.get("/metrics").decode()
        return float(re.search(rf"(?m)^gamelobby_{re.escape(sample)} (.*)", text)[1])

    def admin(self, *words):
        return cli("admin", *words, cwd=self.folder)


class Redis(Process):
    def __init__(self, folder, program, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        options = [str(each).format(port=self.port) for each in options]
        super().__init__(
            folder,
            [
                program,
                "--bind",
                "127.0.0.1",
                "--port",
                self.port,
                "--save",
                "",
                *options,
            ],
        )

    def start(self):
        super().start()
        self.expect("Ready to accept")

    def say(self, line):
        with socket.create_connection(("127.0.0.1", self.port), 10) as connection:
            connection.sendall(line.encode() + b"\r\n")
            return connection.recv(65536)
