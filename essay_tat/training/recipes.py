"""Recipes, which are named sets of hyperparameters, and a run's other settings.

The command-line parser imports this module, so it must not import torch, transformers or NumPy.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from data_tat.errors import InputError, Parameter
from essay_tat.resources import DEFAULT_ENCODER

DEFAULT_LEARNING_RATES = {"frozen": 3e-3, "lora": 3e-4, "full": 2e-5}  # by `Recipe.tuning`
POSITIVE_FIELDS = ("lora_rank", "batch_size", "accumulation")  # other numeric fields may be 0


def _create_option(default: Any, help_text: str, **argparse_options: Any) -> Any:
    """Create a dataclass field whose metadata defines a command-line option."""
    return field(default=default, metadata={"help": help_text, **argparse_options})


@dataclass(frozen=True)
class Recipe:
    """The architecture and the training hyperparameters. The defaults are the `fast` recipe.

    Each field's help text is its documentation. `regressor` names a scikit-learn baseline, "huber" or "svr", that
    replaces the model.

    Raises:
        InputError: If a value is out of range, or two values are incompatible.
    """

    encoder: str = _create_option(DEFAULT_ENCODER, "a folder or Hub id of a RoBERTa, BERT, ModernBERT or DeBERTa model")
    layers: int = _create_option(6, "the number of lower encoder layers to keep; 0 keeps all", type=int)
    distilled: bool = _create_option(True, "use the faster, distilled form of the default encoder's lower 6 layers")
    pooling: str = _create_option(
        "trait-attention",
        "how hidden states are pooled",
        choices=("trait-attention", "shared-attention", "cls", "mean"),
    )
    head: str = _create_option("linear", "the regression head on the pooled state", choices=("linear", "mlp"))
    truncate: bool = _create_option(False, "read only the first 512 tokens")
    prepare: bool = _create_option(False, "preprocess and split the essays as the MultiTraitBERT paper does")
    closed_form: bool = _create_option(True, "fit the linear head by ridge regression instead of gradient descent")
    prior: bool = _create_option(True, "start from the built-in model general, where the encoder is the same")
    length_term: bool = _create_option(True, "use essay length as a feature")
    count_words: bool = _create_option(True, "measure length in words instead of tokens")
    calibrate: bool = _create_option(True, "rescale the scores to match the standard deviation of the marks")
    joint_rounding: bool = _create_option(True, "round the scores so that they add up to the rubric's total")
    drop_unrelated: bool = _create_option(True, "ignore passages that are unrelated to the rest of the essay")
    neutral_names: bool = _create_option(True, "replace every personal name with one placeholder")
    counter_examples: bool = _create_option(True, "also train on perturbed essays, such as shuffled or misspelled ones")
    cautious: bool = _create_option(True, "give each score a prediction interval, and flag unusual essays")

    tuning: str = _create_option("frozen", "which encoder weights are trained", choices=tuple(DEFAULT_LEARNING_RATES))
    lora_rank: int = _create_option(8, "the rank of the LoRA matrices", type=int)
    lora_layers: int = _create_option(0, "the number of top layers that LoRA adapts; 0 adapts all", type=int)
    tuning_words: int = _create_option(
        0, "fine-tune on a random sample of essays with this many words in total; 0 uses all", type=int
    )
    dropout: bool = _create_option(True, "use the encoder's dropout during fine-tuning")
    loss: str = _create_option("mse", "the regression loss for each trait", choices=("mse", "huber"))
    unit: str = _create_option(
        "spread",
        "the unit of errors in the loss: the marks' standard deviation, one point, or the scale's range",
        choices=("spread", "point", "range"),
    )
    epochs: int = _create_option(2, "the number of passes over the training essays", type=int)
    learning_rate: float | None = _create_option(
        None, "the peak learning rate; the default depends on which weights are trained", type=float
    )
    warmup: float = _create_option(0.0, "the fraction of steps used for learning-rate warmup", type=float)
    weight_decay: float = _create_option(0.0, "AdamW's weight decay", type=float)
    batch_size: int = _create_option(16, "the number of essays per optimizer step", type=int)
    accumulation: int = _create_option(4, "the number of length-sorted micro-batches per fine-tuning step", type=int)
    gradient_checkpointing: bool = _create_option(False, "save memory by recomputing the encoder's activations")
    choose_by: str = _create_option(
        "mean",
        "keep the fine-tuning epoch with the best dev QWK (the traits' mean, or the total's), or the last epoch",
        choices=("mean", "total", "last"),
    )
    patience: int = _create_option(
        0, "stop after this many epochs without a better dev QWK; 0 disables early stopping", type=int
    )

    regressor: str | None = None

    def __post_init__(self) -> None:
        for recipe_field in fields(self):
            name, metadata, value = recipe_field.name, recipe_field.metadata, getattr(self, recipe_field.name)
            if "choices" in metadata and value not in metadata["choices"]:
                raise InputError(t"{Parameter(name)} is {value!r}; use one of {', '.join(metadata['choices'])}.")
            is_numeric = "type" in metadata and value is not None
            min_value = 1 if name in POSITIVE_FIELDS else 0
            if is_numeric and not min_value <= value < math.inf:
                raise InputError(t"{Parameter(name)} must be at least {min_value}, got {value}.")
        if self.warmup > 1:
            raise InputError(t"{Parameter('warmup')} is a fraction, from 0 to 1, got {self.warmup}.")
        if self.closed_form and self.head == "mlp":
            raise InputError(t"The MLP head has no closed form. Start from {Parameter('recipe', 'multitrait-bert')}.")
        if not self.closed_form and (self.length_term or self.calibrate):
            raise InputError(
                t"{Parameter('length_term')} and {Parameter('calibrate')} need {Parameter('closed_form')}. "
                t"Turn it on, or set {Parameter('length_term', False)} and {Parameter('calibrate', False)}."
            )

    @property
    def requires_finetuning(self) -> bool:
        """Whether training runs the encoder at every step, instead of once to cache its hidden states."""
        return self.regressor is None and (self.tuning != "frozen" or not self.closed_form)

    def get_learning_rate(self, parameter_name: str) -> float:
        """Return the peak learning rate for the model parameter named `parameter_name`."""
        # After a closed-form warm start, the attention weights keep the rate that they were first trained with.
        if self.requires_finetuning and self.closed_form and parameter_name == "head.attention":
            return DEFAULT_LEARNING_RATES["frozen"]
        return DEFAULT_LEARNING_RATES[self.tuning] if self.learning_rate is None else self.learning_rate

    def get_effective_settings(self) -> dict[str, Any]:
        """Return the fields to report in a summary: all of them, or only `regressor` for a scikit-learn baseline."""
        return {"regressor": self.regressor} if self.regressor else asdict(self)


_PAPER_DEFAULTS = Recipe(
    layers=0,
    distilled=False,
    truncate=True,
    closed_form=False,
    prior=False,
    length_term=False,
    count_words=False,
    drop_unrelated=False,
    calibrate=False,
    joint_rounding=False,
    neutral_names=False,
    counter_examples=False,
    cautious=False,
    tuning="full",
    warmup=0.1,
    weight_decay=0.01,
)
RECIPES = {
    "fast": Recipe(),
    "best": Recipe(
        tuning="lora", lora_layers=3, tuning_words=160_000, dropout=False, warmup=0.1, batch_size=8, accumulation=2
    ),
    "roberta-tat": replace(_PAPER_DEFAULTS, unit="point", epochs=10, choose_by="total"),
    "multitrait-bert": replace(
        _PAPER_DEFAULTS,
        encoder="google-bert/bert-base-uncased",
        pooling="cls",
        head="mlp",
        prepare=True,
        loss="huber",
        unit="range",
        epochs=4,
    ),
    "huber": replace(_PAPER_DEFAULTS, regressor="huber", prepare=True),
    "svr": replace(_PAPER_DEFAULTS, regressor="svr", prepare=True),
}


@dataclass(frozen=True)
class Settings:
    """A run's settings, other than its data and its output directory.

    Attributes:
        recipe: The hyperparameters.
        encoder: A directory or Hub id that overrides `recipe.encoder`.
        precision: The encoder's precision: "auto", "fp32", "bf16" or "int8".
        seed: The seed of the splits, the perturbations and the training.
        folds: Predefined splits: a table of `essay_id,fold,split`, or a directory of `fold_*` directories.
        fold: The only fold of `folds` to use. `train` requires it with `folds`.
        cache: A directory that keeps the frozen encoder's hidden states between runs. Essay text can be recovered
            from them.
        description: What the model scores, for its card.
        overwrite: Whether to replace the output of an earlier run.
        log_with: Accelerate trackers, or their names, for fine-tuning.
        log_dir: The trackers' output directory.
        device: The device to train on, as for `essay_tat.load`.
    """

    recipe: Recipe = Recipe()
    encoder: str | None = None
    precision: str = "auto"
    seed: int = 0
    folds: str | Path | None = None
    fold: int | None = None
    cache: str | Path | None = None
    description: str = ""
    overwrite: bool = False
    log_with: Sequence[Any] = ()
    log_dir: str | Path = "runs"
    device: str | None = None
