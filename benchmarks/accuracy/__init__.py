"""Accuracy from no labels to many: on unseen prompts, from a few labels, and within a prompt."""
