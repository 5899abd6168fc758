"""Frameworks' ways of writing spans. A dialect is one module that follows `contract.Dialect`, listed here."""

from . import genai, google_adk, mcp, mlflow, openinference, openllmetry, pydantic_ai, strands, vercel_ai
from .contract import Dialect

# The first that claims a span reads it, so those that bend the GenAI conventions come before them.
DIALECTS: list[Dialect] = [
    mlflow,
    openinference,
    openllmetry,
    google_adk,
    pydantic_ai,
    strands,
    vercel_ai,
    mcp,
    genai,
]
