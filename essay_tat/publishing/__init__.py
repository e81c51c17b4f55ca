"""Publish a model and its Space on the Hugging Face Hub."""
