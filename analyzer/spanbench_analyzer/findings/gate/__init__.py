"""The gate's verdicts: on each route and scenario, on a whole check, and between two revisions."""
