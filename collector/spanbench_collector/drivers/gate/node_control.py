"""Orders to the hook in each Node process that serves: its live memory, and V8's profile."""

import contextlib
import socket
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from .server import ServiceSide

T = TypeVar("T")
Stack = tuple[list[tuple[str, str, int]], int]  # Each frame's name, file and line, and a count of samples.

_TIMEOUT_S = 30


def live_bytes(side: ServiceSide) -> dict[int, int]:
    """By process id, after collecting the garbage, which would hide a leak."""
    with _ordered(side, b"m") as links:
        return _answers(links, int)


@contextlib.contextmanager
def profiled_stacks(side: ServiceSide) -> Iterator[list[Stack]]:
    """The list is filled on leaving."""
    stacks: list[Stack] = []
    with _ordered(side, b"p") as links:
        yield stacks
        stacks += (stack for own in _answers(links, list[Stack]).values() for stack in own)


@contextlib.contextmanager
def _ordered(side: ServiceSide, order: bytes) -> Iterator[dict[int, socket.socket]]:
    ports, links = side.exports.control_ports if side.exports else {}, {}
    with contextlib.ExitStack() as stack:
        for pid in (
            m.pid for m in (side.processes.members() if ports and side.processes else ()) if m.pid in ports
        ):
            with contextlib.suppress(OSError):
                link = stack.enter_context(socket.create_connection(("127.0.0.1", ports[pid]), _TIMEOUT_S))
                link.sendall(order)
                links[pid] = link
        yield links


def _answers(links: dict[int, socket.socket], kind: type[T]) -> dict[int, T]:
    answers = {}
    for pid, link in links.items():
        with contextlib.suppress(OSError, msgspec.DecodeError), link.makefile("rb") as reply:
            link.shutdown(socket.SHUT_WR)
            answers[pid] = msgspec.json.decode(reply.read(), type=kind)
    return answers
