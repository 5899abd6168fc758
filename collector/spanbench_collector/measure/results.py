"""A tool's result as the model reads it: the text inside its envelopes, and the files it names."""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from spanbench_collector.log.spans import as_text, compact_size

_TEXT_BLOCKS = ("text", "input_text", "output_text")
_IMAGE_BLOCKS = ("image", "input_image", "image_url", "browser_state")
_OTHER_BLOCKS = (*_IMAGE_BLOCKS, "audio", "input_audio", "document", "input_file")
_MCP_KEYS = {"content", "structuredContent", "structured_content", "isError", "is_error", "_meta", "meta"}
_PATH_KEY = re.compile(
    r"(?:(?:rel|relative|abs|absolute|source|file)_?)?(?:path|file|file_?name)s?|uri|qualified_name", re.I
)
# As a key, "os.path" or "Client.send" is no file, so one without a folder needs a well-known ending.
_SOURCE_ENDING = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kt|rb|php|swift|cs|[ch]|[ch]pp|cc|md|toml|ya?ml|json)$"
)
# An empty value, an object that holds only one, or a remark such as "No matches found."
_EMPTY_VALUE = r'\[\s*\]|\{\s*\}|null|None|""'
_NOTHING = re.compile(
    rf'\s*(?:{_EMPTY_VALUE}|\{{\s*"\w+":\s*(?:{_EMPTY_VALUE})\s*\}}|No (?:matches|results|files)(?: found)?\.?)?\s*',
    re.I,
)

_BARE_NAMES = r"(?:Makefile|Dockerfile|LICENSE|README|Gemfile)"
_FILE = rf"(?:[A-Za-z]:[\\/])?[\w.~@+/\\-]*(?:\.[A-Za-z]\w{{0,9}}|{_BARE_NAMES})"
_SPACED_FILE = r"(?:[A-Za-z]:[\\/]|[\w.~@+-]*[/\\])[\w.~@+/\\ -]*\.[A-Za-z]\w{0,9}"
# "src/a.py:12:text" from grep, or a path alone on its line, or under a label such as "File: ".
# It starts with a newline, which is found twice as fast as ^.
_LISTED = re.compile(
    rf"\n(?:(?:File: |\[FILE\] )?({_FILE}|{_SPACED_FILE})(?::\d+(?:[:-]| |\r?$)|:?\r?$)|({_FILE}):(?!//))",
    re.M,
)
_HAS_FOLDER = re.compile(r"[/\\]")
_MAX_JSON_DEPTH = 12


class _Blocks(str):
    """The text of several blocks. Files are sought in each by itself."""

    parts: list[str]


class _McpText(_Blocks):
    """The text of a whole MCP result. Some clients hand the model its structuredContent instead."""

    structured: Any  # None if it has none.


def structured_of(text: str | None) -> Any:
    return text.structured if isinstance(text, _McpText) else None


def structured_chars(text: str | None) -> int | None:
    """0 for an MCP result that has no structuredContent, and None for a text that was seen without its envelope."""
    if not isinstance(text, _McpText):
        return None
    return 0 if text.structured is None else compact_size(text.structured)


def is_empty(text: str) -> bool:
    return len(text) < 100 and _NOTHING.fullmatch(text) is not None


def result_text(result: Any) -> str | None:
    """Unwrap MCP results and content blocks. Text is taken as it is, and None stays unknown."""
    if result is None or isinstance(result, str):
        return result
    if isinstance(result, bytes):
        return result.decode(errors="replace")
    if hasattr(result, "model_dump"):  # A pydantic model, such as the MCP SDK's result.
        result = result.model_dump(mode="json", exclude_none=True)
    text = enveloped_text(result)
    return as_text(result) if text is None else text


def enveloped_text(result: Any) -> str | None:
    """The text inside an MCP result or content blocks; None when the value is neither."""
    if isinstance(result, dict) and _is_mcp_result(result):
        structured = result.get("structuredContent", result.get("structured_content"))
        is_structured_alone = not result["content"] and structured is not None
        text = as_text(structured) if is_structured_alone else enveloped_text(result["content"])
        whole = _McpText(text or "")
        whole.parts, whole.structured = text.parts if isinstance(text, _Blocks) else [text or ""], structured
        return whole
    blocks = result if isinstance(result, list | tuple) else [result]
    texts = [_block_text(block) for block in blocks]
    if None in texts and _are_blocks(blocks):
        texts = [
            text if text is not None else as_text(block.get("text") or "")
            for text, block in zip(texts, blocks, strict=True)
        ]
    if not texts or None in texts:
        return None
    if len(filled := [text for text in texts if text]) < 2:
        return "".join(filled)
    joined = _Blocks("".join(filled))
    joined.parts = filled
    return joined


def mcp_text(result: dict[str, Any]) -> str | None:
    """The text of a result straight from a server."""
    # A result may have any other field, and none of those is for the model.
    handed = {key: result[key] for key in ("content", "structuredContent") if key in result}
    return result_text({"content": [], **handed} if handed else result)


def is_mcp_error(result: Any) -> bool:
    """Whether an MCP result says that its tool failed."""
    if not isinstance(result, dict) or not _is_mcp_result(result):
        return False
    return result.get("isError", result.get("is_error")) is True


def _is_mcp_result(result: dict[str, Any]) -> bool:
    content = result.get("content")
    if not isinstance(content, list):
        return False
    if not content:
        return result.keys() - {"resultType", "result_type"} <= _MCP_KEYS
    return all(_block_text(block) is not None for block in content) or _are_blocks(content)


def _are_blocks(items: Sequence[Any]) -> bool:
    """Whether typed objects are content, though some may be of a kind that we do not know."""
    return all(isinstance(item, dict) and isinstance(item.get("type"), str) for item in items) and any(
        _block_text(item) is not None and item.keys() & {"text", "source", "data", "image_url"}
        for item in items
    )


def _block_text(block: object) -> str | None:
    if not isinstance(block, dict):
        return None
    kind = block.get("type")
    if kind in _TEXT_BLOCKS and isinstance(block.get("text"), str):
        return str(block["text"])
    if kind == "resource" and isinstance(block.get("resource"), dict):
        return str(block["resource"].get("text", ""))
    if kind == "document" and isinstance(source := block.get("source"), dict):
        own = source.get("data") if source.get("type") == "text" else source.get("content")
        return result_text(own or "")
    if kind == "search_result" and "content" in block:
        return result_text(block["content"] or "")
    if kind == "tool_reference":
        return as_text(block)
    if kind == "resource_link":  # A client hands the model the link itself.
        return as_text({key: block[key] for key in ("uri", "name", "description") if key in block})
    return "" if kind in _OTHER_BLOCKS else None


def files_named(text: str, is_search: bool) -> list[str]:
    """The distinct files in grep lines, path lists, or the file and path fields of JSON.

    Outside a search's results a bare "os.path" is more likely code than a file, so it needs a folder or a
    well-known ending.
    """
    if isinstance(text, _Blocks):
        return list(dict.fromkeys(name for part in text.parts for name in files_named(part, is_search)))
    if text.lstrip()[:1] in ("{", "["):
        try:
            return list(dict.fromkeys(_path_fields(json.loads(text), is_search, 0)))
        except (ValueError, RecursionError):
            pass
    names = dict.fromkeys(first or second for first, second in _LISTED.findall("\n" + text))
    return [name for name in names if is_search or _HAS_FOLDER.search(name) or _SOURCE_ENDING.search(name)]


@functools.lru_cache(maxsize=1024)
def _is_path_key(key: str) -> bool:
    return _PATH_KEY.fullmatch(key) is not None


def _path_fields(value: object, under_path_key: bool, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        may_be_path = under_path_key and len(value) < 1000
        if may_be_path and (match := _LISTED.match("\n" + value.removeprefix("file://"))):
            yield match[1] or match[2]
    elif depth < _MAX_JSON_DEPTH and isinstance(value, dict):
        for key, item in value.items():
            if "." in key and (_HAS_FOLDER.search(key) or _SOURCE_ENDING.search(key)):
                yield from _path_fields(key, True, depth + 1)
            yield from _path_fields(item, _is_path_key(key), depth + 1)
    elif depth < _MAX_JSON_DEPTH and isinstance(value, list):
        for item in value:
            yield from _path_fields(item, under_path_key, depth + 1)
