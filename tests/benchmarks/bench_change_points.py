"""How often `analyze trends` finds a step, and how often it sees one in a flat history. Seeded."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from support.histories import alarm_share, placed_share

TRIALS = 2000


def main():
    steps = {
        "+15%": {},
        "+15%, and no other change reported": {"only": True},
        "-15%": {"step": -0.15},
        "+15%, among three 3× spikes": {"spikes": 3},
        "+15%, 2 to 4 points from the end": {"places": range(56, 59)},
        "+10%": {"step": 0.10},
        "+15% under 10% noise": {"noise": 0.10},
    }
    print("| step in 60 points | placed within two points |\n|---|--:|")
    for name, shape in steps.items():
        print(f"| {name} | {placed_share(TRIALS, **shape):.1%} |")
    flats = {f"{length} points": {"length": length} for length in (6, 12, 30, 60, 120)}
    flats["60 points with three 3× spikes"] = {"spikes": 3}
    print("\n| flat history | shows a change |\n|---|--:|")
    for name, shape in flats.items():
        print(f"| {name} | {alarm_share(TRIALS, **shape):.1%} |")


if __name__ == "__main__":
    main()
