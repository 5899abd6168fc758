"""False alarms of the patch gate: the corpus run for real 21 times, each compared with the one before."""

import subprocess
import sys
import tempfile
from pathlib import Path

import spanbench_scenarios

CORPUS = Path(spanbench_scenarios.__file__).parent / "corpus"
REPEAT = sys.argv[1] if len(sys.argv) > 1 else "5"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:

        def spanbench(*words):
            return subprocess.run(
                [sys.executable, "-m", "spanbench", *words, "--store", store], capture_output=True, text=True
            )

        for label in range(21):
            spanbench(
                "run", CORPUS, "--repeat", REPEAT, "--label", f"v{label}", *sys.argv[2:]
            ).check_returncode()
        results = [spanbench("analyze", "compare", f"v{label}", f"v{label + 1}") for label in range(20)]
        alarms = [result.stdout for result in results if result.returncode]
        print(*alarms, f"{len(alarms)} of 20 comparisons of unchanged code raised an alarm.", sep="\n")
