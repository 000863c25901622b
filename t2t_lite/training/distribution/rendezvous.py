"""The rendezvous: a cluster's tasks find each other before TensorFlow takes over their ports.

Each task connects to the chief's port and identifies itself. The connections outlive the
listener, so no second port is needed.
"""

import contextlib
import json
import socket
import threading
import time
from typing import Any

from t2t_lite.errors import UserError
from t2t_lite.store.manifest import Json
from t2t_lite.training.distribution.cluster import Task

_MAX_MESSAGE_BYTES = 1 << 20
_HANDSHAKE_SECONDS = 5
_SECONDS_BETWEEN_TRIES = 0.2


class Link:
    """A connection that carries JSON objects, one to a line."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection, self._lines = connection, connection.makefile("rb")
        self._lock = threading.Lock()

    def send(self, **message: Any) -> None:
        """Ignores a broken connection, which `receive` reports."""
        with self._lock, contextlib.suppress(OSError):
            self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Json:
        """Raises `OSError` at the end, on a timeout, and on anything but an object."""
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(self._lines.readline(_MAX_MESSAGE_BYTES)), dict):
                return message
        raise ConnectionError

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        self._lines.close()
        self.connection.close()


def listen(task: Task) -> socket.socket:
    """Listens on every interface, as TensorFlow will, unless the address is on loopback."""
    host, port = task.host_and_port
    is_loopback = host in ("localhost", "::1") or host.startswith("127.")
    is_ipv6 = ":" in host or (not is_loopback and socket.has_dualstack_ipv6())
    try:
        return socket.create_server(
            (host if is_loopback else "", port),
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            dualstack_ipv6=is_ipv6 and not is_loopback,
        )
    except OSError as error:
        raise UserError(
            f"This task, {task}, cannot use its port: {error.strerror}. End the program that has "
            "it, or choose another."
        ) from None


def accept(server: socket.socket, deadline: float) -> tuple[Link, Json] | None:
    """The next connection that makes a valid handshake, and that handshake. None on a timeout."""
    while (left := deadline - time.monotonic()) > 0:
        server.settimeout(left)
        with contextlib.suppress(OSError):
            link = Link(server.accept()[0])
            link.connection.settimeout(_HANDSHAKE_SECONDS)
            with contextlib.suppress(OSError):
                if {"task", "settings"} <= (message := link.receive()).keys():
                    return link, message
            link.close()
    return None


def connect(chief: Task, deadline: float, **message: Any) -> Link | None:
    """A link to the chief, or None on a timeout. It retries: an old run may hold the port."""
    while (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(OSError):
            link = Link(socket.create_connection(chief.host_and_port, left))
            link.send(**message)
            with contextlib.suppress(OSError):
                if link.receive().keys() & {"welcome", "failure"}:
                    return link
            link.close()
        time.sleep(_SECONDS_BETWEEN_TRIES)
    return None
