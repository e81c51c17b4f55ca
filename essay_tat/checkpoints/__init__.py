"""Checkpoint loading and saving, the file manifest and the model card."""
