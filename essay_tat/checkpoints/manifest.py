"""The file manifest of both checkpoint formats.

A full checkpoint is self-contained. A built-in model stores only a head and a LoRA adapter for the default encoder.
The app exports a model in that format too, with its tokenizer.
"""

from pathlib import Path

from hub_tat import CARD_FILE, CONFIG_FILE, FINGERPRINTS_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE

ADAPTER_FILE = "adapter.safetensors"
HEAD_FILE = "head.safetensors"
PEFT_CONFIG_FILE = "adapter_config.json"  # in neither format; loading rejects a directory that contains it

# A test checks that these are setup.cfg's `py_modules`, and the files that `save_pretrained` copies.
REMOTE_CODE_FILES = (
    "configuration_tat.py",
    "backends_tat.py",
    "batching_tat.py",
    "devices_tat.py",
    "english_tat.py",
    "essays_tat.py",
    "flags_tat.py",
    "handler.py",
    "head_tat.py",
    "hub_tat.py",
    "modeling_tat.py",
    "onednn_tat.py",
    "int8_tat.py",
    "weight_cache_tat.py",
    "outputs_tat.py",
    "parallel_tat.py",
    "pipeline_tat.py",
    "postprocessing_tat.py",
    "preprocessing_tat.py",
    "processes_tat.py",
    "records_tat.py",
    "relevance_tat.py",
    "revision_tat.py",
    "sensitive_tat.py",
    "windowing_tat.py",
    "words_tat.py",
)
# Remote code that only checkpoints of version 0.4.0 and earlier contain.
LEGACY_CODE_FILES = ("kernels_tat.py", "layers_tat.py", "scoring_tat.py", "threads_tat.py")

# The files that the installed code requires to load a full checkpoint or a pretrained encoder.
MODEL_FILES = (CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE)
# The files that this version writes to a full checkpoint.
CURRENT_CHECKPOINT_FILES = (*REMOTE_CODE_FILES, *MODEL_FILES, TOKENIZER_CONFIG_FILE, FINGERPRINTS_FILE, CARD_FILE)
# The files that a full checkpoint of any version may contain. `check_output_directory` requires the first entry to be
# present before it allows a directory to be overwritten.
CHECKPOINT_FILES = (*CURRENT_CHECKPOINT_FILES, *LEGACY_CODE_FILES)

BUILT_IN_FILES = (HEAD_FILE, ADAPTER_FILE, CONFIG_FILE, FINGERPRINTS_FILE)
BUILT_IN_DIRECTORIES = {name: Path(__file__).parents[1] / "builtin" / name for name in ("general", "asap7", "asap8")}
TAGGER_FILES = (HEAD_FILE, CONFIG_FILE)
TAGGER_DIRECTORY = Path(__file__).parents[1] / "builtin" / "tagger"  # the error tagger
# The adapter that turns the pinned encoder's lower layers into the distilled encoder.
DISTILLED_ADAPTER_PATH = Path(__file__).parents[1] / "builtin" / "encoder" / ADAPTER_FILE
# The tables of `RelevanceDetector`, which are copied into each new model.
RELEVANCE_TABLES_PATH = Path(__file__).parents[1] / "builtin" / "relevance" / WEIGHTS_FILE
