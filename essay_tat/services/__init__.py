"""Scoring and training jobs, without a user interface. The command line and the app are thin layers over these."""
