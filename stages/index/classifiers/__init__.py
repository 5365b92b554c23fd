"""From the indexed images' labels to a query's."""
