"""A tool call's size, kind and files, worked out alike on every route."""
