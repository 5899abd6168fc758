"""SVG charts that stretch to any width, while text and symbols keep their size.

Horizontal places are percentages. Colours come from the stylesheet, by class, so that one drawing serves the
light page and the dark one.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from markupsafe import Markup

from spanbench_core.errors import printable

_MAX_STEPS = 5


class Symbol(NamedTuple):
    x: float
    y: float
    name: str  # One of those in symbols.html.
    tip: str


class Range(NamedTuple):
    start: float
    end: float
    style: str
    tip: str
    share: float = 1  # Of the full thickness.


def compact(value: float) -> str:
    """A tick's label."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:z.4g}"


class Scale:
    """A linear scale that takes in zero and the values, and ends at round numbers."""

    def __init__(self, values: Iterable[float], label: Callable[[float], str] = compact) -> None:
        bounds = [0, *values]
        low, high = min(bounds), max(bounds) if any(bounds) else 1
        least = (high - low) / _MAX_STEPS
        unit = 10 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
        steps = range(math.floor(low / step), math.ceil(high / step) + 1)
        self.low, self.high = steps[0] * step, steps[-1] * step
        self.ticks = {index * step: label(index * step) for index in steps}


class Chart:
    """Layers on one pair of ranges, drawn in the order in which they are added."""

    def __init__(self, across: tuple[float, float], upward: tuple[float, float], height: int) -> None:
        self._across, self._upward, self._height = across, upward, height
        self._root = Element("svg", height=str(height))

    @classmethod
    def lane(cls, scale: Scale, height: int, labelled: bool = False, origin: float = 0) -> "Chart":
        """A strip along a scale, with y from -1 to 1. The lowest of a stack carries the labels."""
        chart = cls((scale.low, scale.high), (-1, 1), height)
        chart._root.set("height", str(height + 18 * labelled))
        for value, label in scale.ticks.items():
            x, anchor = chart._x(value), {scale.low: "start", scale.high: "end"}.get(value, "middle")
            chart._draw("line", "tick", x1=x, x2=x, y1=0, y2=height)
            if labelled:
                chart._draw("text", anchor, x=x, y=height + 13).text = label
        chart._draw("line", "tick zero", x1=chart._x(origin), x2=chart._x(origin), y1=0, y2=height)
        return chart

    @classmethod
    def history(cls, length: int, scale: Scale, height: int) -> "Chart":
        """Evenly spaced points from left to right, with their values upward."""
        chart = cls((-0.5, length - 0.5), (scale.low, scale.high), height)
        for value, label in scale.ticks.items():
            y = chart._y(value)
            chart._draw("line", "tick" if value else "tick zero", x1=0, x2="100%", y1=y, y2=y)
            chart._draw("text", "end", x=-6, y=y, dy=4).text = label
        return chart

    def labels(self, texts: Sequence[str]) -> "Chart":
        """Under the points of a history: as many as fit, and always the last."""
        self._root.set("height", str(self._height + 20))
        for index in range(len(texts) - 1, -1, -math.ceil(len(texts) / _MAX_STEPS)):
            self._draw("text", "middle", x=self._x(index), y=self._height + 18).text = texts[index]
        return self

    def bar(self, value: float, style: str) -> "Chart":
        ranges = [Range(min(0, value), max(0, value), style, "")] if value else []
        return self.ranges(ranges, self._height - 4)

    def dots(self, points: Sequence[tuple[float, float, str]], style: str) -> "Chart":
        for x, y, tip in points:
            self._draw("circle", style, tip, cx=self._x(x), cy=self._y(y), r=3.5)
        return self

    def line(self, points: Sequence[tuple[float, float | None]], style: str) -> "Chart":
        """An unknown value leaves a gap."""
        # A path cannot take percentages, so it stretches in a frame of its own.
        frame = self._draw(
            "svg", style, height=self._height, viewBox=f"0 0 100 {self._height}", preserveAspectRatio="none"
        )
        for _, stretch in groupby(points, lambda point: point[1] is None):
            if places := [f"{self._x(x)[:-1]} {self._y(y)}" for x, y in stretch if y is not None]:
                SubElement(frame, "path", d="M" + "L".join(places))
        return self

    def ranges(self, ranges: Iterable[Range], full: int) -> "Chart":
        for start, end, style, tip, share in ranges:
            width = max(100 * (end - start) / (self._across[1] - self._across[0]), 0.4)  # It stays visible.
            top = (self._height - (thickness := round(max(min(6, full), share * full), 1))) / 2
            across = {"x": self._x(start), "width": f"{width:.4g}%"}
            self._draw("rect", style, tip, **across, y=f"{top:g}", height=f"{thickness:g}")
        return self

    def stacks(self, columns: Sequence[Sequence[tuple[str, float]]]) -> "Chart":
        """A column for each point, of layers from the bottom up. Every column lists the same styles."""
        frame = self._draw(
            "svg", "", height=self._height, viewBox=f"0 0 100 {self._height}", preserveAspectRatio="none"
        )
        for layer, (style, _) in reversed(list(enumerate(columns[0]))):
            tops = (self._y(sum(value for _, value in column[: layer + 1])) for column in columns)
            steps = "".join(f"V{top}H{self._x(index + 0.5)[:-1]}" for index, top in enumerate(tops))
            SubElement(frame, "path", {"class": style, "d": f"M0 {self._height}{steps}V{self._height}z"})
        return self

    def columns(self, values: Sequence[tuple[float, str]]) -> "Chart":
        width = min(80 / len(values), 8)
        for index, (value, tip) in enumerate(values):
            left, top = float(self._x(index)[:-1]) - width / 2, self._y(value)
            size = {"width": f"{width:.4g}%", "height": f"{self._height - float(top):.4g}"}
            self._draw("rect", "amount", tip, x=f"{left:.4g}%", y=top, **size)
        return self

    def symbols(self, symbols: Iterable[Symbol]) -> "Chart":
        for x, y, name, tip in symbols:
            self._draw("use", "", tip, href=f"#{name}", x=self._x(x), y=self._y(y))
        return self

    def svg(self, description: str = "") -> Markup:
        """Without a description it is hidden from screen readers: the figures stand beside it."""
        spoken = {"role": "img", "aria-label": printable(description)}
        self._root.attrib.update({"class": "chart"} | (spoken if description else {"aria-hidden": "true"}))
        return Markup(ElementTree.tostring(self._root, encoding="unicode"))  # It escapes text and attributes.

    def _x(self, value: float) -> str:
        low, high = self._across
        return f"{round(100 * (value - low) / (high - low), 2):zg}%"

    def _y(self, value: float) -> str:
        low, high = self._upward
        return f"{round(self._height * (high - value) / (high - low), 2):zg}"

    def _draw(self, tag: str, style: str, tip: str = "", **places: object) -> Element:
        given = ({"class": style} if style else {}) | {name: str(place) for name, place in places.items()}
        element = SubElement(self._root, tag, given)
        if tip:
            SubElement(element, "title").text = printable(tip)
        return element
