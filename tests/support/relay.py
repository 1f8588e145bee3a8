"""A TCP relay on loopback, to stand for a network that can fail."""

import math
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self.target, self.links = port, set()
        self.swallow_answer_to = None  # bytes: the next request with them arrives, and its answer does not
        self.refusing = False
        self.connections_left = math.inf
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _end(self.listener)
        self.cut()

    def instead_of(self, url):
        return url.replace(f":{self.target}", f":{self.port}")

    def cut(self):
        for link in list(self.links):
            _end(*link)

    def _accept(self):
        with suppress(OSError), self.listener:
            while True:
                threading.Thread(target=self._relay, args=[self.listener.accept()[0]], daemon=True).start()

    def _relay(self, near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as far:
            self.connections_left -= 1
            if self.refusing or self.connections_left < 0:
                return
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.links.add((near, far))
            doomed = threading.Event()

            def answers():
                with suppress(OSError):
                    while (data := far.recv(2**16)) and not doomed.is_set():
                        near.sendall(data)
                _end(near, far)

            answering = threading.Thread(target=answers, daemon=True)
            answering.start()
            with suppress(OSError):
                while data := near.recv(2**16):
                    if self.swallow_answer_to and self.swallow_answer_to in data:
                        self.swallow_answer_to = None
                        doomed.set()
                    far.sendall(data)
            _end(near, far)
            answering.join()
            self.links.discard((near, far))


def _end(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
