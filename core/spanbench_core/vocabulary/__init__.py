"""Every attribute name in the log. The views spell them out, and a test holds them to this list."""

from typing import Literal

FORMAT_VERSION = 1
MAX_LINE_BYTES = 8 * 2**20

Quality = Literal["low", "medium", "high", "very_high"]
MarkName = Literal["good-answer", "full-proof", "plan-changed"]
Status = Literal["ok", "failed", "incomplete"]
Origin = Literal["live", "imported", "declared"]

# On the resource.
FORMAT = "spanbench.format"

# On any span.
KIND = "spanbench.kind"  # What the span stands for; absent on a span that we only keep.
RUN_ID = "spanbench.run.id"
SEQUENCE = "spanbench.sequence"  # Of spans with the same ids, the highest is the correction that counts.
RETRACTED = "spanbench.retracted"  # A correction that withdraws the span.
TIMING = "spanbench.timing"  # Which times are real when not both: "start", "elapsed" or "none".
POSITION = "spanbench.position"  # Order within the run, where times cannot give it.
CAVEATS = "spanbench.caveats"  # Shown on the run's record.
EXTRA = "spanbench.extra."  # Prefix for a source's fields that we do not know.
# How a call was seen: "api", "framework", "proxy", "mcp", "wire", "hook", "transcript" or "record".
ROUTE = "spanbench.route"
# Tells apart observers within one route. An observer reports each real call at most once.
OBSERVER = "spanbench.observer"

# Kinds "run_start" and "run". A "run" span repeats all that its start said.
SCENARIO_ID = "spanbench.scenario.id"
SCENARIO_NAME = "spanbench.scenario.name"
QUESTION = "spanbench.scenario.question"
TAGS = "spanbench.scenario.tags"
EXPECT_FILES = "spanbench.expect.files"
EXPECT_FACTS = "spanbench.expect.facts"
EXPECT_ANSWER = "spanbench.expect.answer"
MODE = "spanbench.run.mode"
REVISION = "spanbench.run.revision"
COMMIT = "vcs.ref.head.revision"
REPO = "spanbench.run.repo"
TOOL_RULES = "spanbench.run.tool_rules"
ORIGIN = "spanbench.run.origin"
STATUS = "spanbench.run.status"
INTERNAL = "spanbench.run.internal"  # The user's reason not to publish.
ANSWER_FOUND = "spanbench.run.answer_found"  # The entries of expect.answer that the answer held.
SAW_ALL_TOOLS = "spanbench.run.saw_all_tools"  # No tool spans then means zero calls, not unknown.
SOURCE = "spanbench.run.source"
COMMAND = "process.command_args"
EXIT_CODE = "process.exit.code"
# Figures that a source states for the whole run. They take the place of computed ones.
STATED = "spanbench.stated."
STATED_FIELDS = (
    "wall_ms",
    "setup_ms",
    "time_to_first_good_answer_ms",
    "time_to_full_proof_ms",
    "llm_calls",
    "input_tokens",
    "cached_tokens",
    "output_tokens",
    "tool_schema_chars",
    "claim",
)

# Kind "mark", and "run" for the last three.
MARK = "spanbench.mark"
ANSWER_QUALITY = "spanbench.answer_quality"
NOTES = "spanbench.notes"
PLAN_CHANGED = "spanbench.plan_changed"

# Kind "tool".
OPERATION = "gen_ai.operation.name"
TOOL_NAME = "gen_ai.tool.name"
CALL_ID = "gen_ai.tool.call.id"
TOOL_KIND = "spanbench.tool.kind"
TARGET = "spanbench.tool.target"
PAYLOAD_CHARS = "spanbench.tool.payload_chars"
OPENED_FILES = "spanbench.tool.opened_files"
SURFACED_FILES = "spanbench.tool.surfaced_files"
FILES_UNKNOWN = "spanbench.tool.files_unknown"  # Missing file lists then mean unknown, not empty.
FACTS_FOUND = "spanbench.tool.facts_found"
IS_SETUP = "spanbench.tool.is_setup"  # When absent, a call inside a "setup" span's time is setup.
ARGUMENTS = "gen_ai.tool.call.arguments"  # Only with keep_content.
RESULT = "gen_ai.tool.call.result"  # Only with keep_content.

# Kind "llm". Input includes cache reads and writes, and output includes reasoning.
MODEL = "gen_ai.request.model"
RESPONSE_ID = "gen_ai.response.id"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
CACHED_TOKENS = "gen_ai.usage.cache_read.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"

# Kind "tool_schemas": one page of an MCP server's tool list.
SCHEMA_CHARS = "spanbench.schemas.chars"
SCHEMA_SOURCE = "spanbench.schemas.source"  # The server and page; listing it again adds nothing.


def timing(start_known: bool, elapsed_known: bool) -> str | None:
    """The value of TIMING."""
    if start_known:
        return None if elapsed_known else "start"
    return "elapsed" if elapsed_known else "none"
