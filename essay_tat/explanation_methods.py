"""The names of the explanation methods. The argument parser imports them, so this module does not load torch."""

lazy from configuration_tat import TATConfig

METHODS = ("evidence", "attention", "ig", "shap")


def get_default_method(config: TATConfig) -> str:
    """Return "evidence" if the model's score decomposes exactly over tokens, and otherwise "ig"."""
    return "evidence" if config.has_evidence else "ig"
