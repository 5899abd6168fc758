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
# What saw a call: "api", "framework", "proxy", "mcp", "wire", "hook", "transcript" or "record";
# or "plan" and "agent" for those that spanbench made itself.
RECORDER = "spanbench.route"
# Tells apart observers within one recorder. An observer reports each real call at most once.
OBSERVER = "spanbench.observer"
THREAD = "spanbench.thread"  # The conversation that a call belongs to, such as a subagent's. Absent for the main one.
LOST = "spanbench.lost"  # How many of the source's records were lost. The run's totals are then unknown.
UNREAD = "spanbench.unread"  # The source holds usage or calls in a form that we do not read.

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
# How many spans of COUNTED_KINDS it had. With fewer in the log, it is incomplete.
LOGGED = "spanbench.run.logged"
COUNTED_KINDS = ("tool", "llm", "setup", "tool_schemas", "mark")  # Of marks, those from before its end.
DRIVER = "spanbench.run.driver"  # "plan" or "model" where spanbench made the calls, "script" where it was the model.
WAS_PAUSED = (
    "spanbench.run.was_paused"  # A script held its replies back, so the run's times are not the agent's.
)
PLAN_DIGEST = "spanbench.run.plan_digest"  # Changes with the planned calls, or the answer key.
IS_BASE = "spanbench.run.is_base"  # Made at the ref of --base, only to be compared with.
PROBLEM = "spanbench.run.problem"  # Why it failed.
SERVER_START_MS = (
    "spanbench.run.server_start_ms"  # Until it had listed its tools, also if an earlier run started it.
)
SERVER_MEMORY_BYTES = "spanbench.run.server_memory_bytes"  # Of its processes, after the run's calls.
SERVER_MEMORY_BEFORE_BYTES = "spanbench.run.server_memory_before_bytes"  # Before those calls.
SERVER = "spanbench.run.server"  # An MCP server's command or URL, masked. Also on the span that a proxy starts with.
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
    "instruction_chars",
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
ACTION = "spanbench.tool.action"  # What a dispatcher was asked to do.
TARGET = "spanbench.tool.target"
PAYLOAD_CHARS = "spanbench.tool.payload_chars"
# The size of its structuredContent, which some clients hand the model in place of the text.
STRUCTURED_CHARS = "spanbench.tool.structured_chars"
OPENED_FILES = "spanbench.tool.opened_files"
SURFACED_FILES = "spanbench.tool.surfaced_files"
FILES_UNKNOWN = "spanbench.tool.files_unknown"  # Missing file lists then mean unknown, not empty.
FACTS_FOUND = "spanbench.tool.facts_found"
IS_EMPTY = "spanbench.tool.is_empty"  # Its result has characters, but only such as [] or null.
EXPECTED = "spanbench.tool.expected"  # How many texts a plan expects in its result.
MISSED = "spanbench.tool.missed"  # Those of them that it lacked.
IS_SETUP = "spanbench.tool.is_setup"  # When absent, a call inside a "setup" span's time is setup.
ARGUMENTS = "gen_ai.tool.call.arguments"  # Only with keep_content.
RESULT = "gen_ai.tool.call.result"  # Only with keep_content.

# Kind "llm". Input includes cache reads and writes, and output includes reasoning.
MODEL = "gen_ai.request.model"
RESPONSE_ID = "gen_ai.response.id"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
CACHED_TOKENS = "gen_ai.usage.cache_read.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_creation.input_tokens"
HOUR_WRITE_TOKENS = "spanbench.llm.hour_write_tokens"  # The cache writes that last an hour, and cost more.
TIER = "spanbench.llm.tier"  # A speed or service tier that has other prices, such as "fast".
UNBILLED = "unbilled"  # The tier of a refusal that costs nothing.
# Who served it: the name that its source gives, or the host that it went to.
PROVIDER = "spanbench.llm.provider"
REGION = "spanbench.llm.region"  # Where it had to run, if that has other prices, such as "us".
# As JSON: the counts of what may have a price of its own. Those are the tokens input_M, cached_M and output_M for M of
# MEDIA, which lie within the totals, and web_searches and file_searches. Absent if its source tells none apart.
UNITS = "spanbench.llm.units"
MEDIA = ("audio", "image", "video")
# It was sent, and its final usage never came. Its counts are those stated so far.
IS_CUT = "spanbench.llm.is_cut"
PROMPT_CHARS = "spanbench.llm.prompt_chars"  # New in its input, from the user or the agent's program.
SYSTEM_CHARS = "spanbench.llm.system_chars"
# JSON: the characters of those parts of the new text that the user can switch off, such as "skills".
PROMPT_PARTS = "spanbench.llm.prompt_parts"
# JSON: the tools that a reply called, whether or not they answered.
ASKED_TOOLS = "spanbench.llm.asked_tools"
BRANCH = "vcs.ref.head.name"
# Where its request no longer begins as its conversation's last did: in the "tools" or the "system" prompt, at this
# character, or in the "messages", at this block.
DIFFERS_IN = "spanbench.llm.differs_in"
DIFFERS_AT = "spanbench.llm.differs_at"
REPLY_CHARS = "spanbench.llm.reply_chars"  # Its text and its tool calls' arguments.
# The context was compacted just before it. This is the size of the summary, or 0 if that cannot be seen.
SUMMARY_CHARS = "spanbench.llm.summary_chars"
# How many replies its tokens are for, where a source gives only a total. Those that it covers have 0.
CALL_COUNT = "spanbench.llm.call_count"

# Kind "tool_schemas": one page of an MCP server's tool list, what it said of itself, or the tools in a model's request.
SCHEMA_CHARS = "spanbench.schemas.chars"
# The server, or in older logs its page; listing it again adds nothing.
SCHEMA_SOURCE = "spanbench.schemas.source"
BUILTIN = "builtin"  # The source of our own grep, read_file and list_files.
SCHEMA_TOOLS = "spanbench.schemas.tools"  # As JSON: the characters of each tool, by its name.
SERVER_NAME = "spanbench.schemas.server"  # With its version.
INSTRUCTION_CHARS = "spanbench.schemas.instruction_chars"


def timing(start_known: bool, elapsed_known: bool) -> str | None:
    """The value of TIMING."""
    if start_known:
        return None if elapsed_known else "start"
    return "elapsed" if elapsed_known else "none"
