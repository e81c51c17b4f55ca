"""Detect and remove the text that is not the student's writing: handouts and lists of works cited."""
