"""Everything that turns what happened into spans in the log. It never loads a query engine."""
