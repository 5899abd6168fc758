"""What the log shows, as data with no wording."""

from typing import Any

Row = dict[str, Any]  # A row of a view.
