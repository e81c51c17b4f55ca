"""Feedback for students: errors with corrections, the structure of an argument, and comments."""
