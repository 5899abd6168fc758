"""The commented files that `spanbench init` writes."""

from collections.abc import Iterator
from pathlib import Path

_FILES = {"scenario.toml": "scenarios/example.toml", "settings.toml": "spanbench.toml"}


def write_starter_files(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each file's path, and whether it is new."""
    for source, name in _FILES.items():
        path = folder / name
        is_new = not path.exists()
        if is_new:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes((Path(__file__).parent / source).read_bytes())
        yield path, is_new
