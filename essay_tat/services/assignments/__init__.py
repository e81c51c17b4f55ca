"""Assignments: import a class, analyze it in the background, learn from the teacher's labels, and export."""
