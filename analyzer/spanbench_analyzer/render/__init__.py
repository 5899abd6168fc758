"""One renderer per output format. Each only formats, so no two can disagree on a figure."""
