"""MLflow Tracing, which writes every attribute as JSON text."""

from spanbench_collector.formats.loose import mapping, parsed, text
from spanbench_collector.log.spans import Span
from spanbench_collector.runs.identity import LlmCall
from .contract import CUT, Sighting, count, is_cut_json, model_sighting, take_result, tool_call
from .openllmetry import take_tool_message

PREFIXES: tuple[str, ...] = ("mlflow.",)

_KIND = "mlflow.spanType"


def claims(span: Span) -> bool:
    return _KIND in span.attributes


def read(span: Span) -> Sighting | None:
    given = span.attributes
    kind = str(given[_KIND]).strip('"')
    if kind in ("CHAT_MODEL", "LLM"):
        usage = mapping(parsed(given.get("mlflow.chat.tokenUsage")))
        inputs = mapping(parsed(given.get("mlflow.spanInputs")))
        model = parsed(given.get("mlflow.llm.model")) or inputs.get("model")
        names = ("input_tokens", "cache_read_input_tokens", "output_tokens", "cache_creation_input_tokens")
        read, cached, made, written = (count(usage, name) for name in names)
        call = LlmCall(text(model) or None, None, read, cached, made, written)
        return model_sighting(span, call, count(usage, "total_tokens"), None)
    if kind != "TOOL":
        return None
    tool, output = tool_call(span, span.name, given.get("mlflow.spanInputs")), given.get("mlflow.spanOutputs")
    if is_cut_json(output):
        return Sighting(tool, caveat=CUT)
    if isinstance(value := parsed(output), str):
        tool.result = value
    elif not take_tool_message(tool, value):
        take_result(tool, output)
    return Sighting(tool)
