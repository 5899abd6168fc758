"""JUnit XML, which CI servers show as tests: a regression fails, and "could not judge" is an error."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from spanbench_core.errors import printable

_ELEMENTS = {"REGRESSION": "failure", "ERROR": "error"}


class JunitCase(NamedTuple):
    group: str
    name: str
    verdict: str  # PASS, IMPROVEMENT, REGRESSION or ERROR.
    message: str
    details: str = ""  # Further lines.


def to_junit(suite_name: str, cases: Sequence[JunitCase]) -> bytes:
    verdicts = [case.verdict for case in cases]
    counts = {
        "tests": len(cases),
        "failures": verdicts.count("REGRESSION"),
        "errors": verdicts.count("ERROR"),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {k: str(n) for k, n in counts.items()}, name=printable(suite_name)
    )
    for case in cases:
        element = ElementTree.SubElement(
            suite, "testcase", classname=printable(case.group), name=printable(case.name)
        )
        if case.verdict in _ELEMENTS:
            # Some CI servers show only the attribute, and others only the text.
            ElementTree.SubElement(
                element, _ELEMENTS[case.verdict], type=case.verdict, message=printable(case.message)
            ).text = "\n".join(map(printable, [case.message, *case.details.expandtabs().splitlines()]))
        else:
            ElementTree.SubElement(element, "system-out").text = printable(f"{case.verdict}: {case.message}")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
