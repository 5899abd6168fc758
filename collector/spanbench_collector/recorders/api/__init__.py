"""The Python API and the exporter, which run inside the agent's process."""
