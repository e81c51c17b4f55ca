"""The HTTP scoring API of `tat serve`. The argument parser imports its settings, so this module imports nothing."""
