"""Attributes that tell what of a tool's result is evidence, and what of its schema a model is sent."""

# Kind "tool". Expected facts and named files that are in its result, and are no evidence.
ECHOED = "spanbench.tool.echoed"  # They are in its own arguments.
TEXT_ONLY = "spanbench.tool.text_only"  # Its structuredContent lacks them.

# Kind "tool_schemas". The size of the listed fields that no model is sent. Where it is absent, they were counted.
UNSENT_CHARS = "spanbench.schemas.unsent_chars"
