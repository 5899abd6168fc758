"""The weight of a built front end: every file in its folder, as it travels compressed."""

import json
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from spanbench_collector.drivers.gate.failure import ServiceFailed
from spanbench_collector.drivers.gate.server import ServiceSide
from spanbench_collector.drivers.probe.bundle import without_hash
from spanbench_collector.log.spans import Attributes
from spanbench_core.vocabulary import http as h

MAX_FILES = 50_000
_PRECOMPRESSED = (".gz", ".br", ".zst")


def weigh_assets(sides: Sequence[ServiceSide], may_move: bool) -> dict[ServiceSide, tuple[str, Attributes]]:
    """Each side's folder and weights. The change is weighed in the base's folder too. Empty if that has gone."""
    named = [side.terms.service.assets for side in sides]
    found = {}
    for side in sides:
        names = dict.fromkeys(filter(None, named if side is sides[-1] else [named[0] or named[-1]]))
        folders = {name: side.checkout.place(side.terms.folder / name) for name in names}
        if not folders or (
            named[0] not in (None, named[-1]) and not (may_move or folders[named[0] or ""].is_dir())
        ):
            return {}
        if (
            named[0] or side is sides[-1] or all(map(Path.is_dir, folders.values()))
        ):  # Else the front end is new.
            sizes = weigh(folders.values(), f'"{[*names][-1]}" of {side.checkout.name}')
            found[side] = [*names][-1], {h.ASSET_SIZES: json.dumps(sizes)}
    return found


def weigh(folders: Iterable[Path], shown_as: str) -> dict[str, int]:
    """Bytes by path. Source maps and compressed twins reach no visitor, and would hide the growth of the rest."""
    paths: dict[Path, Path] = {}
    for folder in folders:
        for home, _, names in os.walk(folder, followlinks=True):
            present = set(names)
            for name in names:
                stem, suffix = os.path.splitext(name)
                if suffix != ".map" and not (suffix in _PRECOMPRESSED and stem in present):
                    paths.setdefault(Path(os.path.normpath(home), name), Path(home, name).relative_to(folder))
            if len(paths) > MAX_FILES:
                raise ServiceFailed(
                    f"{shown_as} holds over {MAX_FILES:,} files. Name the folder that the build writes"
                )
    sizes: Counter[str] = Counter()
    for path in sorted(filter(Path.is_file, paths)):
        sizes[without_hash(f"/{paths[path].as_posix()}")] += _weight(path)
    if not sizes:
        raise ServiceFailed(f"{shown_as} holds no files. Name the folder that the build writes")
    return sizes


def _weight(path: Path) -> int:
    """Its gzip size, unless that is larger, as it is for most images."""
    packer, plain, packed = zlib.compressobj(wbits=31), 0, 0
    with open(path, "rb") as file:
        while block := file.read(2**20):
            plain, packed = plain + len(block), packed + len(packer.compress(block))
    return min(plain, packed + len(packer.flush()))
