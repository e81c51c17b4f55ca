"""Read essays and labels from tables and documents, and write scores to gradebooks."""
