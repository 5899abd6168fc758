"""The scenario model, the corpus with its scripted agent, and the starter files."""
