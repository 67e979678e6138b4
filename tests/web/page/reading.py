"""Reading a page as a visitor would."""

import html
import re

from tests.support import get


class Page:
    def __init__(self, net, server, path="/", address=None, **headers):
        self.response = get(net, server, path, address, Accept="text/html", **headers)
        self.html = self.response.body.decode()

    def find(self, pattern):
        return [html.unescape(each) for each in re.findall(pattern, self.html, re.S)]

    @property
    def names(self):
        return self.find(r'class="name"><bdi>(.*?)</bdi>')

    @property
    def totals(self):
        return self.find(r"<dd>([\d,]+)</dd>")

    @property
    def menu(self):
        return self.find(r'<option value="([^"]+)"')

    @property
    def text(self):
        return " ".join(html.unescape(re.sub("<[^>]*>", "", self.html)).split())
