"""The example service as a git repository, and pull requests that make it worse."""

import os
import shutil
import subprocess

from support.product import ROOT

PYTHON_FOLDER = ROOT / ".venv-service" / "bin"

# By name: the file, what it says, and what the pull request makes of that.
PULL_REQUESTS = {
    "n_plus_one": (
        "app.py",
        """    rows = query("SELECT o.id, total, name FROM orders o JOIN customers c ON c.id = o.customer")\n""",
        """    rows = [
        (id, total, query(f"SELECT name FROM customers WHERE id = {customer} AND name <> 'hunter2'")[0][0])
        for id, total, customer in query("SELECT id, total, customer FROM orders")
    ]\n""",
    ),
    "hidden_n_plus_one": (
        "app.py",
        """    rows = query("SELECT id, total FROM orders WHERE id < 6")\n""",
        """    rows = [query("SELECT id, total FROM orders WHERE id = ?", id)[0] for id in range(6)]\n""",
    ),
    "lazy_chunk": ("build.py", '"settings": 20_000', '"settings": 20_000, "chart": 380_000'),
    "lock": ("app.py", "contextlib.nullcontext()", "threading.Lock()"),
    "tail": (
        "app.py",
        """def search(q: str = ""):\n""",
        """def search(q: str = ""):\n    time.sleep(0.6 * (chance.random() < 0.1))\n""",
    ),
}


def git(*words, folder=None):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True).strip()


def commit(folder, message="change"):
    git("add", "--all", folder=folder)
    git("commit", "--quiet", "--allow-empty", "--message", message, folder=folder)
    return git("rev-parse", "HEAD", folder=folder)


def make_shop(folder):
    """With the example on main, and a branch checked out. Returns the PATH that finds its Python."""
    shutil.copytree(ROOT / "tests" / "service" / "shop", folder, dirs_exist_ok=True)
    git("init", "--quiet", "--initial-branch", "main", folder=folder)
    commit(folder)
    git("checkout", "--quiet", "-b", "change", folder=folder)
    return f"{PYTHON_FOLDER}{os.pathsep}{os.environ['PATH']}"


def apply(folder, name):
    file, old, new = PULL_REQUESTS[name]
    text = (folder / file).read_text()
    assert text.count(old) == 1
    (folder / file).write_text(text.replace(old, new))
