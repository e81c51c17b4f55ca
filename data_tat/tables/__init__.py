"""Table readers: every format becomes a `Table` of text cells."""
