"""What the log keeps of the file, query or command that a tool call was about."""

import functools
from typing import Any

from spanbench_collector.log.spans import Attributes, as_text
from spanbench_collector.privacy.masking import mask
from spanbench_core import vocabulary as v

_MAX_TARGET_CHARS = 500


def target_attributes(target: Any, is_shell: bool, keep_content: bool) -> Attributes:
    return {v.TARGET: None if target is None else _label(target, keep_content)}


_mask_label = functools.lru_cache(maxsize=1024)(mask)


def _label(target: Any, keep_content: bool) -> str:
    text = ", ".join(map(as_text, target)) if isinstance(target, list) else str(target)
    if keep_content:
        return mask(text)
    # Later lines of a command are usually a file's content, in a here-document or a patch.
    first_line, _, rest = text.strip().partition("\n")
    label = _mask_label(first_line[: 4 * _MAX_TARGET_CHARS])
    return label[:_MAX_TARGET_CHARS] + (" …" if rest or len(label) > _MAX_TARGET_CHARS else "")
