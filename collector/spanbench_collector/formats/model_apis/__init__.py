"""Recovers model calls and tool calls from the HTTP traffic between an agent and its model."""
