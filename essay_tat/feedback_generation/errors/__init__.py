"""Find errors of spelling, punctuation and grammar, and suggest corrections."""
