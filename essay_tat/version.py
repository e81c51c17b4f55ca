"""The package version, in a module that has no imports."""

__version__ = "0.6.0"
