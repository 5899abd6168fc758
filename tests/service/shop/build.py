"""Stands in for a bundler: each chunk gets a content hash, and the page names only the first."""

import hashlib
import random
from pathlib import Path

CHUNKS = {"index": 140_000, "settings": 20_000}

Path("dist/assets").mkdir(parents=True, exist_ok=True)
names = []
for name, size in CHUNKS.items():
    code = random.Random(name).randbytes(size // 2).hex()
    names.append(f"assets/{name}-{hashlib.md5(code.encode()).hexdigest()[:8]}.js")
    Path("dist", names[-1]).write_text(code)
Path("dist/index.html").write_text(f'<script type="module" src="/static/{names[0]}"></script>')
