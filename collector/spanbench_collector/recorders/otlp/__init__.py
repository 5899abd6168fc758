"""Receives spans over OTLP/HTTP."""
