"""A tool call's size, kind and files, worked out alike by every recorder."""
