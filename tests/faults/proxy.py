"""A loopback proxy before a scratch server, whose connections can be cut."""

import socket
import threading
from contextlib import suppress

from sqlalchemy import make_url


class Proxy:
    def __init__(self, url):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.target = make_url(url).port
        self.url = make_url(url).set(port=self.listener.getsockname()[1]).render_as_string(False)
        self.open, self.refusals = [], 0  # of the next connections
        self.lose_next_answer_to_commit = False
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _shut(self.listener)
        self.listener.close()
        self.cut()

    def cut(self):
        _shut(*self.open)

    def _accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.socket() as server:
            if self.refusals:
                self.refusals -= 1
                return
            server.connect(("127.0.0.1", self.target))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self.open += [client, server]
            deaf = threading.Event()
            answers = threading.Thread(target=_answer, args=[server, client, deaf], daemon=True)
            answers.start()
            with suppress(OSError):
                while data := client.recv(1 << 16):
                    if self.lose_next_answer_to_commit and data.endswith(b"COMMIT\0"):
                        self.lose_next_answer_to_commit = False
                        deaf.set()
                    server.sendall(data)
            _shut(client, server)
            answers.join()


def _answer(server, client, deaf):
    with suppress(OSError):
        while (data := server.recv(1 << 16)) and not deaf.is_set():
            client.sendall(data)
    _shut(client, server)


def _shut(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
