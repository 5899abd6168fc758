"""Work that joins the collector, which loads no query engine, to the analyzer, which measures nothing."""
