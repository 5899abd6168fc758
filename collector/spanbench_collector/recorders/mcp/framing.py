"""Finds the messages in a stream of bytes, in newline or Content-Length framing."""

import re

MAX_MESSAGE_BYTES = 64 * 2**20

_LENGTH = re.compile(rb"content-length[ \t]*:[ \t]*(\d{1,15})\s*", re.I)


class Framer:
    """Each message may use either framing. One over the limit is passed over, and counted."""

    def __init__(self) -> None:
        self.oversized = 0
        self._buffer = bytearray()
        self._announced: int | None = None  # The length that the headers so far have given.
        self._body_left = 0
        self._dropping = False

    def feed(self, data: bytes) -> list[bytes]:
        messages, start = [], 0
        while start < len(data):
            in_body = self._body_left > 0
            if in_body:
                end = min(len(data), start + self._body_left)
                self._body_left -= end - start
                is_whole = self._body_left == 0
            else:
                end = data.find(b"\n", start) + 1
                is_whole, end = end > 0, end or len(data)
            self._keep(data[start:end])
            start = end
            if is_whole:
                piece, self._dropping = bytes(self._buffer), False
                self._buffer.clear()
                if piece and (in_body or self._is_message(piece)):
                    messages.append(piece)
        return messages

    def _keep(self, data: bytes) -> None:
        if not self._dropping:
            self._buffer += data
            if len(self._buffer) > MAX_MESSAGE_BYTES:
                self.oversized, self._dropping = self.oversized + 1, True
                self._buffer.clear()

    def _is_message(self, line: bytes) -> bool:
        if line.lstrip(b"\xef\xbb\xbf \t\r")[:1] in (b"{", b"["):
            self._announced = None
            return True
        if length := _LENGTH.fullmatch(line):
            self._announced = int(length[1])
        elif self._announced is not None and line.isspace():
            self._body_left, self._announced = self._announced, None
        return False  # A header, or a server's stray log line.
