"""Tells equal texts from different ones without holding them.

A plain digest would let a reader of the log try passwords until one fits. So a tag is keyed, and the key is the user's:
it lies outside every store, and all of the user's processes share it.
"""

import contextlib
import functools
import hashlib
import os

TAG_DIGITS = 12
_KEY_BYTES = 32


def tag_of(text: str) -> str:
    # Not XDG_STATE_HOME: an MCP client hands a server, and so our proxy, little but HOME.
    key = _key(os.path.expanduser("~/.local/state/spanbench/tag-key"))
    data = text.encode(errors="surrogatepass")
    return hashlib.blake2b(data, key=key, digest_size=TAG_DIGITS // 2).hexdigest()


@functools.cache
def _key(path: str) -> bytes:
    """Where it cannot be kept, it lasts as long as this process."""
    fresh = os.urandom(_KEY_BYTES)
    with contextlib.suppress(OSError):
        if os.path.isabs(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "ab+", buffering=0, opener=functools.partial(os.open, mode=0o600)) as file:
                if os.fstat(file.fileno()).st_size < _KEY_BYTES:
                    file.write(fresh)  # Of two processes that append at once, both then read the first's.
                file.seek(0)
                if len(kept := file.read(_KEY_BYTES)) == _KEY_BYTES:
                    return kept
    return fresh
