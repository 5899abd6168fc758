"""What each finding of a bill says to do, and how to do it in each agent."""

_CLAUDE = "Add to ~/.claude/settings.json:"
_CODEX = "In ~/.codex/config.toml, set"
_GEMINI = "In ~/.gemini/settings.json, set"

BILL_SENTENCES = {
    "do_large_result": "Cap tool results at {cap_results:whole} tokens",
    "try_large_result": "Have each tool cut its result there, and say how to ask for the rest.",
    "try_large_result_in_claude_code": _CLAUDE + ' {{"bashOutputMaxChars": {cap_results:chars}, "env": {{'
    '"CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": "{cap_results}", "MAX_MCP_OUTPUT_TOKENS": "{cap_results}"}}}}. '
    "The first is in characters, at three a token.",
    "try_large_result_in_codex": f"{_CODEX} tool_output_token_limit = {{cap_results}}.",
    "try_large_result_in_gemini_cli": f"{_GEMINI} tools.truncateToolOutputThreshold to {{cap_results:chars}}.",
    "try_large_result_in_opencode": "In opencode.json, set tool_output.max_bytes to {cap_results:chars}.",
    "do_compact_earlier": "Compact at {compact_at:whole} tokens",
    "try_compact_earlier": "Have the agent replace its history with a summary once a request passes that size.",
    "try_compact_earlier_in_claude_code": _CLAUDE + ' {{"autoCompactWindow": {compact_at:twice}, "env": {{'
    '"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}}}}. It then compacts at 50% of that window.',
    "try_compact_earlier_in_codex": f"{_CODEX} model_auto_compact_token_limit = {{compact_at}}.",
    "try_compact_earlier_in_gemini_cli": f"{_GEMINI} model.compressionThreshold to {{compact_at:of_gemini_window}}.",
    "try_compact_earlier_in_opencode": "In opencode.json, set the model's limit.input to {compact_at:twice}, and "
    "compaction.reserved to {compact_at} (compaction.buffer in OpenCode 2).",
    "try_compact_earlier_in_pi": "In ~/.pi/agent/settings.json, set compaction.reserveTokens to the model's context "
    "window less {compact_at}.",
    "do_old_results": "Blank out results that are {mask_after} calls old, {mask_every:how_often}",
    "try_old_results": "Replace them with a short note, all at once, since each time the cache is written again.",
    "do_hour_cache": "Keep the cache for an hour everywhere",
    "try_hour_cache": 'Give each cache_control the "ttl": "1h".',
    "try_hour_cache_in_claude_code": _CLAUDE + ' {{"promptCacheTtl": "1h", "subagentPromptCacheTtl": "1h"}}.',
    "try_hour_cache_in_pi": "Set PI_CACHE_RETENTION=long in the environment.",
    "do_short_cache": "Keep the cache for five minutes, where it now lasts an hour",
    "try_short_cache": 'Take "ttl": "1h" out of each cache_control.',
    "try_short_cache_in_claude_code": _CLAUDE + ' {{"promptCacheTtl": "5m"}}.',
    "do_heavy_start": "Trim the lists of {names:few} (about {tokens:whole} tokens of each start)",
    "try_heavy_start": "Switch off those that you do not use.",
    "try_heavy_start_in_claude_code": "/skills shows each skill's tokens, and /context the rest. "
    "For each that you do not use, add to ~/.claude/settings.json: "
    '{{"skillOverrides": {{"NAME": "off"}}}}.',
    "try_heavy_start_in_codex": f"{_CODEX} enabled = false under [[skills.config]] for each skill that you do not use, "
    "and features.apps = false if you use no app.",
    "do_unused_tools": "Stop offering {names:few}: never called, and about {tokens:whole} tokens of each start",
    "try_unused_tools": "Take them out of the agent's list of tools, or switch off their server.",
    "do_cheaper_model": "With {model} for every call",
    "try_cheaper_model": "Its answers would differ, so compare the two on your tasks first.",
    "do_read_again": "Stop reading unchanged files again ({count:#time})",
    "try_read_again": "Tell the agent, in its instructions, not to read again a file that it has not changed.",
    "do_repeated_failure": "Stop repeating a call that failed, with no edit in between ({count:#time})",
    "try_repeated_failure": "Mend what makes the call fail, or put the call that works in the agent's instructions.",
    "miss_expired": "after a pause",
    "try_miss_expired": "Compact before a break, or start a new session after it.",
    "miss_model_changed": "after a change of model",
    "try_miss_model_changed": "Choose the model at the start of a session. "
    "In Claude Code, opusplan changes it with each plan.",
    "miss_tool_search": "after a search for tools",
    "try_miss_tool_search": "Update the agent. If it goes on, load all tools at the start (in Claude Code, "
    "ENABLE_TOOL_SEARCH=false). That makes the start heavier, so check it with --change-at.",
    "miss_tools_changed": "after the list of tools changed",
    "try_miss_tools_changed": "Offer the same tools, in the same order, in every request.",
    "miss_system_changed": "after the system prompt changed",
    "try_miss_system_changed": "Move what changes, such as the time, from the system prompt to the newest message.",
    "miss_messages_changed": "after earlier messages were rewritten",
    "try_miss_messages_changed": "Only add to the history, or rewrite it seldom and all at once.",
    "miss_broke": "for a cause that the log does not show",
    "try_miss_broke": "Keep the system prompt, the tools and the effort the same within a session. "
    "`spanbench run --gateway` shows what changed.",
    "miss_unused": "because nothing was cached",
    "try_miss_unused": "Switch on the provider's prompt caching.",
}
BILL_SENTENCES |= {
    f"do_{code}": f"Stop missing the cache {when} ({{count:#time}})"
    for code, when in BILL_SENTENCES.items()
    if code.startswith("miss_")
}
