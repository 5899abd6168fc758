"""The weight of a built front end: every file in its folder, as it travels compressed."""

import os
import zlib
from collections import Counter
from pathlib import Path

from spanbench_collector.drivers.probe.bundle import without_hash
from .server import Breakdown

MAX_FILES = 50_000
_PRECOMPRESSED = (".gz", ".br", ".zst")


def weigh(folder: Path, shown_as: str) -> dict[str, int]:
    """Bytes by path. Source maps and compressed twins reach no visitor, and would hide the growth of the rest."""
    paths = []
    for home, _, names in os.walk(folder, followlinks=True):
        present = set(names)
        for name in names:
            stem, suffix = os.path.splitext(name)
            if suffix != ".map" and not (suffix in _PRECOMPRESSED and stem in present):
                paths.append(Path(home, name))
        if len(paths) > MAX_FILES:
            raise Breakdown(
                f"{shown_as} holds over {MAX_FILES:,} files. Name the folder that the build writes"
            )
    sizes: Counter[str] = Counter()
    for path in sorted(filter(Path.is_file, paths)):
        sizes[without_hash(f"/{path.relative_to(folder).as_posix()}")] += _weight(path)
    if not sizes:
        raise Breakdown(f"{shown_as} holds no files. Name the folder that the build writes")
    return sizes


def _weight(path: Path) -> int:
    """Its gzip size, unless that is larger, as it is for most images."""
    packer, plain, packed = zlib.compressobj(wbits=31), 0, 0
    with open(path, "rb") as file:
        while block := file.read(2**20):
            plain, packed = plain + len(block), packed + len(packer.compress(block))
    return min(plain, packed + len(packer.flush()))
