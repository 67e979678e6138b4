"""What the manual tells an operator to type, and an nginx that is set up by it."""

import re
import socket
import ssl
import textwrap
import urllib.request
from pathlib import Path

from tests.e2e.process import Process, eventually, free_port
from tests.support import program, self_signed

ROOT = Path(__file__).parents[2]
# What Debian's nginx.conf has that matters here, with every file in nginx's folder.
_NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    gzip on;
    access_log access.log;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    include site.conf;
}
"""


def blocks(page, language, heading=None):
    """Return a page's code blocks in one language, or only those under a heading."""
    text = (ROOT / "docs" / f"{page}.rst").read_text()
    if heading:
        _, text = re.split(rf"\n{re.escape(heading)}\n[-~]{{3,}}\n", text)
        text = re.split(r"\n.+\n[-~]{3,}\n", text)[0]
    found = re.findall(rf"code-block:: {language}\n\n((?:   .*\n|\n)+)", text)
    assert found
    return [textwrap.dedent(each).strip() for each in found]


def written_to(path):
    """Return what the commands of the page on deployment write to a file."""
    script = "\n".join(blocks("deployment", "sh"))
    return re.search(rf"(?ms)^cat >>? {path} <<'END'\n(.*?)^END$", script)[1]


def replaced(text, *changes):
    for old, new in changes:
        assert old in text, old
        text = text.replace(old, new)
    return text


class Nginx(Process):
    """
    The manual's nginx, with TLS, on loopback.

    Make it first, give its ``options`` to the server, and then call :meth:`serve`.

    :param prefix: The site's path, such as ``/servers``.
    :param visitor: The address that everyone seems to come from, or ``None`` for
        their own.
    """

    def __init__(self, folder, prefix="", visitor="100.1.1.1"):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"https://localhost:{self.port}{prefix}"
        self.options = [f"--site-url={self.url}", "--http-proxy=127.0.0.1"]
        self.pem = self.folder / "localhost.pem"
        self._program = program("nginx")
        self._changes = [
            ("listen 80", f"listen 127.0.0.1:{free_port()}"),
            ("listen 443", f"listen 127.0.0.1:{self.port}"),
            ("lobby.example.org", "localhost"),
            ("location / {\n", f"location {prefix}/ {{\n"),
            ("$remote_addr", visitor or "$remote_addr"),
        ]

    def serve(self, server):
        """Start in front of a ``Twistd``. Use the result in a ``with`` block."""
        site = written_to("/etc/nginx/sites-enabled/gamelobby")
        site = replaced(site, *self._changes, ("127.0.0.1:28080", server.at("http")))
        site = re.sub(r"/etc/letsencrypt/\S+\.pem", str(self.pem), site)
        site = re.sub(r"listen \[::\].*", "", site)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.pem.write_bytes(self_signed("localhost"))
        (self.folder / "site.conf").write_text(site)
        (self.folder / "nginx.conf").write_text(_NGINX_CONF)
        command = [self._program, "-e", "stderr", "-p", self.folder, "-c", "nginx.conf"]
        super().__init__(self.folder, command)
        eventually(self._is_listening)
        return self

    def _is_listening(self):
        assert self.process.poll() is None, self.log
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @property
    def tls(self):
        """An ``ssl`` context that trusts its certificate."""
        return ssl.create_default_context(cafile=self.pem)

    def get(self, path, headers=None):
        handlers = (
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=self.tls),
        )
        opener = urllib.request.build_opener(*handlers)
        request = urllib.request.Request(self.url + path, headers=headers or {})
        with opener.open(request, timeout=30) as response:
            return response.read()
