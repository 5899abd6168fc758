"""Gates real commits of three public services, beside k6. docs/study-services.md has the method.

study.py FOLDER [SERVICE or COMMIT...]    A commit whose result is in FOLDER already is run again only if it is named.
"""

import html
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent


def git(folder, *words):
    subprocess.run(["git", "-C", folder, "-c", "advice.detachedHead=false", *words], check=True)


def prepare(home, name, url, commit, is_fix):
    """A checkout of the commit with its packages, and with a fix undone in its working tree."""
    mirror, folder = home / f"{name}.git", home / name / commit
    if not mirror.exists():
        mirrors = os.environ.get("MIRRORS")
        git(home, "clone", "--quiet", "--bare", Path(mirrors, name).resolve() if mirrors else url, mirror)
    if not folder.exists():
        git(home, "clone", "--quiet", "--shared", "--no-checkout", mirror, folder)
        git(folder, "checkout", "--quiet", commit)
        if is_fix:
            git(folder, "revert", "--no-commit", "HEAD")
    if not has_packages(folder) and (install := os.environ.get("INSTALL")):
        subprocess.run([Path(install).resolve(), name], cwd=folder, check=True)
    shutil.copytree(HERE / name, folder, dirs_exist_ok=True)
    return folder


def has_packages(folder):
    return (folder / ".venv").exists() or (folder / "node_modules").exists()


def gate(folder, name, base):
    comment, peer = (folder.with_suffix(ending) for ending in (".md", ".k6"))
    peer.unlink(missing_ok=True)
    programs = [folder / ".venv" / "bin", folder / "node_modules" / ".bin", os.environ["PATH"]]
    own = {
        "PATH": os.pathsep.join(map(str, programs)),
        "STUDY": str(HERE / name),
        "SPANBENCH_STORE": str(folder.with_suffix(".store")),
        "FORGE_BRAIN_PATH": str(folder.with_suffix(".store") / "brain"),
    }
    words = ["check", "--base", base, "--json", "--no-commit", "--markdown", comment]
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, HERE / "beside_k6.py", peer, *words],
        cwd=folder,
        env=os.environ | own,
        stdout=subprocess.PIPE,
    )
    seconds = time.monotonic() - began
    k6 = json.loads(peer.read_text()) if peer.exists() else {"crossed": {}, "seconds": 0}
    return {
        "verdict": json.loads(done.stdout)["verdict"],
        "said": re.findall(
            r"(?m)^- (.*)", html.unescape(comment.read_text()).partition("\n|")[0].replace("\\", "")
        ),
        "seconds": seconds - k6["seconds"],
        "k6": k6["crossed"],
    }


def report(results):
    thresholds = list(dict.fromkeys(name for result in results for name in result["k6"]))
    print("| commit | undone | the gate | cause | seconds |", " | ".join(thresholds), "|")
    print("|---|---|---|---|--:|" + "---|" * len(thresholds))
    for result in results:
        is_failed = result["verdict"] == "REGRESSION"
        result["is_named"] = (
            is_failed and "cause" in result and re.search(result["cause"], "\n".join(result["said"]))
        )
        cause = (
            "" if not (is_failed and "cause" in result) else "right" if result["is_named"] else "not named"
        )
        k6 = ["fails" if result["k6"].get(name) else "" for name in thresholds]
        cells = [
            result["name"],
            result.get("undone", ""),
            result["verdict"],
            cause,
            f"{result['seconds']:.0f}",
        ]
        print("|", " | ".join(cells + k6), "|")
    for kind, is_fix in (("fixes undone", True), ("ordinary commits", False)):
        if own := [result for result in results if ("cause" in result) == is_fix]:
            k6 = ", ".join(f"{sum(bool(r['k6'].get(name)) for r in own)} at {name}" for name in thresholds)
            print(
                f"\nOf {len(own)} {kind}, the gate could not judge {sum(r['verdict'] == 'ERROR' for r in own)}, "
                f"and failed {sum(r['verdict'] == 'REGRESSION' for r in own)}, "
                f"{sum(bool(r['is_named']) for r in own)} with the cause, in a median of "
                f"{statistics.median(r['seconds'] for r in own):.0f} s. k6 failed {k6}."
            )


def main(home, *chosen):
    home, results = Path(home).resolve(), []
    home.mkdir(parents=True, exist_ok=True)
    if not shutil.which("k6"):
        raise SystemExit("The study of services needs k6 on PATH.")
    for name, service in tomllib.loads((HERE / "commits.toml").read_text()).items():
        for case in [*service["fixes"], *({"commit": commit} for commit in service["ordinary"])]:
            commit, is_fix = case["commit"], "cause" in case
            kept = home / name / f"{commit}.json"
            if commit in chosen or (not kept.exists() and (name in chosen or not chosen)):
                folder = prepare(home, name, service["url"], commit, is_fix)
                if not has_packages(folder):
                    print(f"{folder} is left out until it has a .venv or node_modules.", file=sys.stderr)
                    continue
                kept.write_text(json.dumps(result := gate(folder, name, "HEAD" if is_fix else "HEAD^")))
                print(name, commit, result["verdict"], *result["said"], sep="\n  ", file=sys.stderr)
            if kept.exists():
                results.append(json.loads(kept.read_text()) | case | {"name": f"{name} {commit}"})
    report(results)


if __name__ == "__main__":
    main(*sys.argv[1:])
