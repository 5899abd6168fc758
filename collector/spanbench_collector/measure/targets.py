"""What the log keeps of the file, query or command that a tool call was about.

A target that lost anything ends in a tag of the whole, so two targets are equal only if the calls' were.
"""

import functools
import re
from typing import Any

from spanbench_collector.log.spans import Attributes, as_text
from spanbench_collector.privacy.commands import GAP, looks_like_command
from spanbench_collector.privacy.masking import mask, mask_script
from spanbench_collector.privacy.tags import TAG_DIGITS, tag_of
from spanbench_core import vocabulary as v
from .shell import command_text

_MAX_TARGET_CHARS = 500
_TAG = re.compile(rf" #[0-9a-f]{{{TAG_DIGITS}}}")


def target_attributes(target: Any, is_shell: bool, keep_content: bool) -> Attributes:
    if target is None:
        return {v.TARGET: None}
    is_list = isinstance(target, list)
    is_command = is_shell or looks_like_command(" ".join(map(as_text, target)) if is_list else str(target))
    text = (", ".join(map(as_text, target)) if is_list and not is_command else command_text(target)).strip()
    if keep_content:
        label = mask(text)
    else:
        # A run record that we wrote gives its targets back as they were logged.
        bare, tail = text[: -TAG_DIGITS - 2], text[-TAG_DIGITS - 2 :]
        is_logged = _TAG.fullmatch(tail) and _label(bare, is_command) == bare
        label = text if is_logged else _label(text, is_command)
    return {v.TARGET: label if label == text else f"{label} #{tag_of(text)}"}


def _label(text: str, is_command: bool) -> str:
    start = text[: 8 * _MAX_TARGET_CHARS]
    label = _kept(start, is_command)
    if len(label) > _MAX_TARGET_CHARS + 2 or (start != text and not label.endswith(GAP)):
        return f"{label[:_MAX_TARGET_CHARS]} {GAP}"
    return label


@functools.lru_cache(maxsize=1024)
def _kept(text: str, is_command: bool) -> str:
    if is_command:
        return mask_script(text)
    first_line, _, rest = text.partition("\n")  # Later lines are usually a file's content.
    return mask(first_line) + f" {GAP}" * bool(rest)
