"""Attributes by which a later import recognises what an earlier one, or the hook, has logged."""

PREFIX = "spanbench.import."

GIVEN = "spanbench.import.given"  # On a run: which of "scenario", "mode" and "label" the user chose.
SESSION = "spanbench.import.session"  # The agent's name and its own id for the session.
PART = "spanbench.import.part"  # The transcript that a call is from: the session's own, or a subagent's.
PART_STATE = "spanbench.import.part_state"  # JSON: how much of that transcript was read, and what it said.
FINGERPRINT = "spanbench.import.fingerprint"  # Identifies a call across runs, where its span id does not.
