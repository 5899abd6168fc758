"""One module for each output format, which escapes text in that one place."""
