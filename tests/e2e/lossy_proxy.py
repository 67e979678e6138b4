"""A TCP proxy on loopback, whose connections can be lost."""

import selectors
import socket
from contextlib import suppress
from threading import Thread


class LossyProxy:
    """
    Use it in a ``with`` block.

    :ivar port: Where new connections are passed on to.
    :ivar losing: While this is set, all that is sent either way is thrown away.
    :ivar cut: While this is set, every connection is closed.
    """

    def __init__(self, port):
        self.losing = self.cut = self._stopped = False
        self.port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._others = {}
        self._thread = Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stopped = True
        self._thread.join()
        self._close(*self._others)
        self._listener.close()
        self._selector.close()

    def _run(self):
        while not self._stopped:
            for key, _ in self._selector.select(0.02):
                if key.fileobj is self._listener:
                    self._accept()
                elif key.fileobj in self._others:
                    self._pass_on(key.fileobj, self._others[key.fileobj])
            if self.cut:
                self._close(*self._others)

    def _accept(self):
        near, _ = self._listener.accept()
        far = socket.create_connection(("127.0.0.1", self.port))
        self._others |= {near: far, far: near}
        for end in (near, far):
            self._selector.register(end, selectors.EVENT_READ)

    def _pass_on(self, source, sink):
        with suppress(OSError):
            if data := source.recv(65536):
                if not self.losing:
                    sink.sendall(data)
                return
        self._close(source, sink)

    def _close(self, *ends):
        for end in ends:
            del self._others[end]
            self._selector.unregister(end)
            end.close()
