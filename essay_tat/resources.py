"""Locations of the bundled files and of the default model and encoder. Importing this does not import torch."""

from pathlib import Path

GENERAL_MODEL = "general"  # the built-in model for any prompt, and the prior of a new model
DEFAULT_MODEL = GENERAL_MODEL
DEFAULT_ENCODER = "FacebookAI/roberta-base"
DEFAULT_ENCODER_NAMES = (DEFAULT_ENCODER, "roberta-base")
TEXTS_DIRECTORY = Path(__file__).parent / "texts"
# Listed by name, so that an essay that a user saves in the samples directory is never published.
SAMPLE_PATHS = [
    Path(__file__).parent / "samples" / f"{name}.txt" for name in ("the-stray", "grandpas-lake", "the-bus-stop")
]
DISCOURSE_MODEL_DIRECTORY = Path(__file__).parent / "builtin" / "discourse"
DISCOURSE_MODEL_PATHS = [
    DISCOURSE_MODEL_DIRECTORY / name for name in ("config.json", "vocabulary.json", "model.safetensors")
]
LOOPBACK_HOST = "127.0.0.1"
