"""The HTTP gate's settings."""

from msgspec import Struct


class HttpSettings(Struct):
    pass
