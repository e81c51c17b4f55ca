"""Measure how edits to held-out essays move scores and flags."""
