"""Reports boto3's calls to Bedrock's Converse API. They are signed for one host, so no gateway can pass them on."""

from __future__ import annotations

import atexit
import functools
import json
import os
import time
from typing import Any

from .channel import guarded, note, post

_PATHS = {"Converse": "converse", "ConverseStream": "converse-stream"}
_unfinished: set[_Call] = set()


def watch(module: Any) -> None:
    make = module.BaseClient._make_api_call

    @functools.wraps(make)
    def making(client: Any, operation_name: str, api_params: Any) -> Any:
        if operation_name.startswith("InvokeModel"):
            note("unread", "Bedrock's InvokeModel is not read, so its calls are not counted")
        if operation_name not in _PATHS:
            return make(client, operation_name, api_params)
        path = f"/model/{api_params.get('modelId')}/{_PATHS[operation_name]}"
        call = _Call(client.meta.endpoint_url + path, api_params)
        try:
            reply = make(client, operation_name, api_params)
        except BaseException as error:
            call.finish(None, error)
            raise
        with guarded("record a reply from Bedrock", is_loss=True):
            call.follow(reply)
        return reply

    module.BaseClient._make_api_call = making
    note("attached", "botocore")


class _Call:
    def __init__(self, url: str, request: Any) -> None:
        now = time.time_ns()
        self._facts: dict[str, Any] = {"id": os.urandom(8).hex(), "start_ns": now, "end_ns": now}
        self._facts.update(process=os.getpid(), method="POST", url=url, size_bytes=None)
        self.events: list[Any] = []
        _unfinished.add(self)
        with guarded("record a request to Bedrock", is_loss=True):
            post("request", self._facts, _json(request))

    def follow(self, reply: Any) -> None:
        self._facts.update(status=200, end_ns=time.time_ns())
        if "stream" not in reply:
            self.finish(reply)
            return
        stream = reply["stream"]
        parse = stream._parse_event

        def copy(raw: Any) -> Any:
            try:
                event = parse(raw)
            except Exception as error:
                self.finish(self.events, error)
                raise
            self._facts["end_ns"] = time.time_ns()
            with guarded("record a reply from Bedrock", is_loss=True):
                self.events.append(json.loads(_json(event)))  # The agent may change its own.
            if event and "metadata" in event:  # The last one.
                self.finish(self.events)
            return event

        stream._parse_event = copy

    def finish(self, reply: Any, error: BaseException | None = None) -> None:
        if self not in _unfinished:
            return
        _unfinished.discard(self)
        with guarded("record a reply from Bedrock", is_loss=True):
            if error is not None:
                refusal = getattr(error, "response", None) or {}
                self._facts.setdefault("status", refusal.get("ResponseMetadata", {}).get("HTTPStatusCode"))
                self._facts.update(error=type(error).__name__, end_ns=time.time_ns())
            post("response", self._facts, _json(reply))


def _json(value: Any) -> bytes:
    return json.dumps(value, default=lambda _: None).encode()  # An image's bytes have no characters.


def _finish_all() -> None:
    """Report the streams that the agent never read to their end."""
    for call in list(_unfinished):
        call.finish(call.events)


atexit.register(_finish_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
