"""The two sides of a check. Each has its own files and packages, and nothing of the user's is changed."""

from .checkout import Checkout
from .worktrees import base_commit, copy_to, is_behind, side_by_side, working_tree

__all__ = ["Checkout", "base_commit", "copy_to", "is_behind", "side_by_side", "working_tree"]
