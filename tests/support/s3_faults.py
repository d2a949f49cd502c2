"""What can go wrong with a request, for ScriptedS3.play.

A fault takes the request, and `serve`, which does what a sound server would and returns the reply.
It returns the reply to send, or None to drop the connection.
"""

import threading

from support.commands import PATIENCE
from support.s3_protocol import Refusal, Reply


def error(status, code, **details):
    return lambda request, serve: Refusal(status, code, **details).reply


def answer(status, body=b"", **headers):
    return lambda request, serve: Reply(status, body, dict(headers))


def drop_request(request, serve):
    return None


def lose_reply(request, serve):
    serve()


def cut_reply(request, serve):
    reply = serve()
    reply.cut_at = len(reply.body) // 2
    return reply


def flip_bit(data):
    return data and bytes([data[0] ^ 1]) + data[1:]


def corrupt_request(request, serve):
    request.body = flip_bit(request.body)
    return serve()


def first(action):
    """No fault in itself: calls action() and then serves the request."""

    def fault(request, serve):
        action()
        return serve()

    return fault


class Stall:
    """Holds requests unanswered. After release() they are served, or dropped if the server ends."""

    def __init__(self):
        self.reached = threading.Event()
        self._released = threading.Event()
        self._serve = False

    def __call__(self, request, serve):
        self.reached.set()
        self._released.wait(PATIENCE)
        return serve() if self._serve else None

    def release(self, serve=True):
        self._serve = serve
        self._released.set()


# What a client must survive, on any request.
PASSING = {
    "500": error(500, "InternalError"),
    "503": error(503, "SlowDown"),
    "429": error(429, "TooManyRequests"),
    "proxy page": answer(502, b"<html><body>Bad gateway<br></body></html>"),
    "dropped request": drop_request,
    "lost reply": lose_reply,
    "cut reply": cut_reply,
}
