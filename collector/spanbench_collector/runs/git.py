"""The git commit that a measurement is made at."""

import subprocess


def commit_of(ref: str = "HEAD") -> str | None:
    """The commit that a ref names in the current folder's repository; None when there is none."""
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() if done.returncode == 0 else None
