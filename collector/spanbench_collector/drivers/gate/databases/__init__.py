"""A database for each side. docs/service.md describes the setting `database`."""
