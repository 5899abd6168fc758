"""SVG charts by leather. They stretch to any width while text and symbols keep their size.

Leather draws each one 100 units wide, and those units become percentages. Colours come from the
stylesheet, by class, so that one drawing serves the light page and the dark one.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import leather  # type: ignore[import-untyped]
from markupsafe import Markup

from spanbench_core.errors import printable

_WIDTH = 100
_INK = "currentColor"
_MAX_TICKS = 5
_ACROSS_LANE = leather.Linear(-1, 1)  # Made once: choosing ticks is slow.
_HORIZONTAL = ("x", "x1", "x2", "cx", "width")
_VERTICAL = ("y", "y1", "y2", "cy", "height")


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
        self.linear = leather.Linear(min(bounds), max(bounds))
        ticks = self.linear.ticks()
        stride = math.ceil(len(ticks) / _MAX_TICKS)
        self.axis = leather.Axis(
            ticks[ticks.index(0) % stride :: stride], lambda value, *_: label(float(value))
        )


class _Steps:
    """A leather scale that puts 0 to count - 1 in the middle of equal slots."""

    def __init__(self, count: int) -> None:
        self._count = count

    def project(self, value: float, low: float, high: float) -> float:
        return low + (high - low) * (value + 0.5) / self._count


class Chart:
    """Layers on one pair of scales, drawn in the order in which they are added."""

    def __init__(self, x_scale: Any, y_scale: Any, height: int) -> None:
        self._x, self._y, self._height = x_scale, y_scale, height
        self._root = Element("svg", height=str(height))

    @classmethod
    def lane(cls, scale: Scale, height: int, labelled: bool = False) -> "Chart":
        """A strip along a scale, with y from -1 to 1. The lowest of a stack carries the labels."""
        chart = cls(scale.linear, _ACROSS_LANE, height)
        axis = scale.axis.to_svg(_WIDTH, height, scale.linear, "bottom")
        for tick in axis:
            line, label = tick
            line.set("y2", str(height))
            label.set("y", str(height + 2))
            label.set("text-anchor", {0: "start", _WIDTH: "end"}.get(round(float(label.get("x"))), "middle"))
            if not labelled:
                tick.remove(label)
        chart._root.set("height", str(height + 18 * labelled))
        return chart._add(axis)

    @classmethod
    def history(cls, length: int, scale: Scale, height: int) -> "Chart":
        """Evenly spaced points from left to right, with their values upward."""
        axis = scale.axis.to_svg(_WIDTH, height, scale.linear, "left")
        for line, label in axis:
            line.set("x1", "0")
            label.attrib.update(x="0", dx="-6")
        return cls(_Steps(length), scale.linear, height)._add(axis)

    def bar(self, value: float, style: str) -> "Chart":
        series = leather.Series([(value, "bar")])
        bars = leather.Bars(_INK).to_svg(
            _WIDTH, self._height, self._x, leather.Ordinal(["bar"]), series, None
        )
        bars[0].attrib.update(y="2", height=str(self._height - 4))
        return self._add(bars, style)

    def dots(self, points: Sequence[tuple[float, float, str]], style: str) -> "Chart":
        if not points:
            return self
        dots = self._draw(leather.Dots(_INK, radius=3.5), points)
        for dot, (_, _, tip) in zip(dots, points, strict=True):
            _set_tip(dot, tip)
        return self._add(dots, style)

    def line(self, points: Sequence[tuple[float, float | None]], style: str) -> "Chart":
        """An unknown value leaves a gap."""
        if all(y is None for _, y in points):
            return self
        # A path cannot take percentages, so it stretches in a frame of its own.
        box = f"0 0 {_WIDTH} {self._height}"
        frame = SubElement(self._root, "svg", {"class": style}, viewBox=box, preserveAspectRatio="none")
        for path in self._draw(leather.Line(_INK), points):
            SubElement(frame, "path", d=re.sub(r"\S*\d\S*", lambda match: _short(match[0]), path.get("d")))
        return self

    def ranges(self, ranges: Iterable[Range], thickness: int, y: float = 0) -> "Chart":
        group = Element("g")
        top = float(self._y.project(y, self._height, 0)) - thickness / 2
        for start, end, style, tip in ranges:
            left, right = (float(self._x.project(edge, 0, _WIDTH)) for edge in (start, end))
            # However short, it stays visible.
            box = {"x": left, "width": max(right - left, 0.4), "y": top, "height": thickness}
            _set_tip(SubElement(group, "rect", {"class": style} | {k: str(v) for k, v in box.items()}), tip)
        return self._add(group)

    def symbols(self, symbols: Iterable[Symbol]) -> "Chart":
        group = Element("g")
        for x, y, name, tip in symbols:
            left, top = self._x.project(x, 0, _WIDTH), self._y.project(y, self._height, 0)
            _set_tip(SubElement(group, "use", href=f"#{name}", x=str(left), y=str(top)), tip)
        return self._add(group)

    def svg(self, description: str = "") -> Markup:
        """Without a description it is hidden from screen readers: the figures stand beside it."""
        spoken = {"role": "img", "aria-label": printable(description)}
        self._root.attrib.update({"class": "chart"} | (spoken if description else {"aria-hidden": "true"}))
        return Markup(ElementTree.tostring(self._root, encoding="unicode"))  # It escapes text and attributes.

    def _draw(self, shape: Any, points: Sequence[Sequence[Any]]) -> Any:
        return shape.to_svg(_WIDTH, self._height, self._x, self._y, leather.Series(points), None)

    def _add(self, layer: Element, style: str | None = None) -> "Chart":
        for element in layer.iter():
            for name, value in list(element.items()):
                if name in _HORIZONTAL + _VERTICAL:
                    element.set(name, _short(value) + "%" * (name in _HORIZONTAL))
                elif name.startswith(("font", "fill", "stroke")):
                    del element.attrib[name]
                    if value == leather.theme.zero_color and name == "stroke":
                        element.set("class", "zero")
        if style:
            layer.set("class", style)
        if len(layer):
            self._root.append(layer)
        return self


def _short(coordinate: str) -> str:
    return f"{round(float(coordinate), 2):zg}"


def _set_tip(element: Element, tip: str) -> None:
    if tip:
        SubElement(element, "title").text = printable(tip)
