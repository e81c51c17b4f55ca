"""Measurements on real data. Run one with `python -m benchmarks.NAME --help`.

The commands are `accuracy`, `ellipse`, `faithfulness`, `gaming`, `paper_tables` and `speed`.
"""
