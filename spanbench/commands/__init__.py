"""One module per command. Each parses, calls the library and prints, and imports it late."""
