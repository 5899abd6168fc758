"""One name stands for one idea."""

import ast
from collections import defaultdict

from support.product import ROOT


def test_no_two_public_classes_share_a_name():
    places = defaultdict(list)
    for package in (ROOT / "spanbench", *ROOT.glob("*/spanbench_*")):
        for path in package.rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                    places[node.name].append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert "Store" in places and {name: own for name, own in places.items() if own[1:]} == {}
