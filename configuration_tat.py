"""The model's config: the rubric and the architecture, with their validation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from transformers import PretrainedConfig

# Format 2 added neutral_names, prose_gate, margins and flags. Format 3 added reference_length, count_words,
# drop_unrelated and trait descriptions.
FORMAT_VERSION = 3
TRAIT_KINDS = ("content", "structure", "mechanics")
PRECISIONS = ("auto", "fp32", "bf16", "int8")
POOLINGS = ("trait-attention", "shared-attention", "cls", "mean")
HEADS = ("linear", "mlp")
ENCODERS = ("roberta", "bert", "modernbert", "deberta", "deberta-v2")
MAX_SCALE_STEPS = 1000
MAX_EXPECTED_LENGTH = 100_000  # words


class ConfigError(ValueError):
    """A rubric or a setting is invalid. The message names the setting and its value."""


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_integer(value: float) -> bool:
    return abs(value - round(value)) < 1e-6


@dataclass(frozen=True)
class Trait:
    """One criterion of a rubric, with its scale.

    Attributes:
        name: The name under which its scores are reported.
        min: The lowest score.
        max: The highest score.
        step: The distance between adjacent scores.
        kind: One of `TRAIT_KINDS`, which determines how training perturbations may change the score, or None.
        levels: Maps level names, such as "Proficient", to their scores.
        description: What the trait measures, in the rubric author's words.
        level_descriptions: Maps names in `levels` to what an essay at that level is like.

    Raises:
        ConfigError: If a field is invalid.
    """

    name: str
    min: float
    max: float
    step: float = 1
    kind: str | None = None
    levels: Mapping[str, float] = field(default_factory=dict)
    description: str = ""
    level_descriptions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ConfigError(f"A trait's name must be text and not empty, got {self.name!r}.")
        context = f"Trait {self.name!r}:"
        for key in ("min", "max", "step"):
            if not _is_number(getattr(self, key)):
                raise ConfigError(f"{context} {key} must be a number, got {getattr(self, key)!r}.")
        if self.min >= self.max:
            raise ConfigError(f"{context} min ({self.min:g}) must be below max ({self.max:g}).")
        if not 0 < self.step <= self.span or not _is_integer(self.span / self.step):
            raise ConfigError(f"{context} steps of {self.step:g} do not lead from {self.min:g} to {self.max:g}.")
        if self.step_count > MAX_SCALE_STEPS:
            raise ConfigError(
                f"{context} the scale has {self.step_count:,} steps, and the limit is {MAX_SCALE_STEPS:,}."
            )
        if self.kind is not None and self.kind not in TRAIT_KINDS:
            raise ConfigError(f"{context} unknown kind {self.kind!r}; use one of {', '.join(TRAIT_KINDS)}.")
        if not isinstance(self.levels, Mapping) or not all(isinstance(name, str) for name in self.levels):
            raise ConfigError(
                f"{context} levels must map each name to its mark, got {self.levels!r}. "
                'In YAML, put quotes around names such as "No" and "3".'
            )
        for name, score in self.levels.items():
            if not _is_number(score) or not self.is_valid_score(score):
                raise ConfigError(f"{context} level {name!r} is {score!r}, which is not on the scale {self.scale}.")
        self._validate_descriptions(context)

    def _validate_descriptions(self, context: str) -> None:
        if not isinstance(self.description, str):
            raise ConfigError(f"{context} description must be text, got {self.description!r}.")
        if not isinstance(self.level_descriptions, Mapping):
            raise ConfigError(
                f"{context} level_descriptions must map level names to text, got {self.level_descriptions!r}."
            )
        for name, description in self.level_descriptions.items():
            if name not in self.levels:
                raise ConfigError(f"{context} level_descriptions has {name!r}, which is not one of its levels.")
            if not isinstance(description, str):
                raise ConfigError(f"{context} the description of level {name!r} must be text, got {description!r}.")

    @property
    def span(self) -> float:
        """The highest score minus the lowest."""
        return self.max - self.min

    @property
    def step_count(self) -> int:
        """The number of steps from the lowest score to the highest."""
        return round(self.span / self.step)

    @property
    def scale(self) -> str:
        """The scale in words, such as "1 to 5 in steps of 0.5"."""
        return f"{self.min:g} to {self.max:g}" + (f" in steps of {self.step:g}" if self.step != 1 else "")

    def get_score(self, index: int) -> float:
        """Return the score `index` steps above `min`, as an int if it has no fractional part."""
        value = round(self.min + index * self.step, 9)
        return round(value) if _is_integer(value) else value

    def is_valid_score(self, score: float) -> bool:
        """Return whether `score` is on the scale and on one of its steps."""
        return self.min <= score <= self.max and _is_integer((score - self.min) / self.step)

    def get_level_name(self, score: float) -> str | None:
        """Return the name that `levels` gives to `score`, or None."""
        return next((name for name, value in self.levels.items() if value == score), None)

    def get_level_label(self, score: float) -> str | None:
        """Return the level name to display beside `score`, or None if it has none or the name is only that number."""
        return None if (name := self.get_level_name(score)) == f"{score:g}" else name

    def get_level_description(self, score: float) -> str | None:
        """Return the description of the level whose score is `score`, or None."""
        return next((text for name, text in self.level_descriptions.items() if self.levels[name] == score), None)


@dataclass(frozen=True)
class Total:
    """The rule that one trait's score is a weighted sum of other traits' scores.

    Attributes:
        trait: The name of the total.
        weights: Maps the name of each part to its weight.
    """

    trait: str
    weights: Mapping[str, float]


@dataclass(frozen=True)
class Rubric:
    """The traits on which essays are scored. `rubric[name]` returns a trait.

    Attributes:
        traits: The traits, in the order of the model's outputs.
        total: The rule that one trait is the sum of others, or None.

    Raises:
        ConfigError: If there is no trait, a name is repeated, or the total's parts do not add up to its scale.
    """

    traits: tuple[Trait, ...]
    total: Total | None = None

    def __post_init__(self) -> None:
        if not self.traits:
            raise ConfigError("A rubric needs at least one trait.")
        normalized_names = [name.strip().casefold() for name in self.names]
        for name, key in zip(self.names, normalized_names, strict=True):
            if normalized_names.count(key) > 1:
                raise ConfigError(f"Trait {name!r} appears twice in the rubric.")
        if self.total is not None:
            self._check_total(self.total)

    def _check_total(self, rule: Total) -> None:
        total = self[rule.trait]
        context = f"Total {total.name!r}:"
        if not isinstance(rule.weights, Mapping) or not rule.weights:
            raise ConfigError(f"{context} weights must map each of its traits to a number, got {rule.weights!r}.")
        if total.name in rule.weights:
            raise ConfigError(f"{context} a total cannot be one of its own parts.")
        for name, weight in rule.weights.items():
            if not _is_number(weight) or weight <= 0:
                raise ConfigError(f"{context} the weight of {name!r} must be a positive number, got {weight!r}.")
            if not _is_integer((increment := weight * self[name].step) / total.step):
                raise ConfigError(
                    f"{context} a step of {name!r} moves it by {increment:g}, but its step is {total.step:g}."
                )
        low = sum(weight * self[name].min for name, weight in rule.weights.items())
        high = sum(weight * self[name].max for name, weight in rule.weights.items())
        if abs(low - total.min) + abs(high - total.max) > 1e-6:
            raise ConfigError(f"{context} its parts add up to {low:g} to {high:g}, but its scale is {total.scale}.")

    @property
    def names(self) -> list[str]:
        """The traits' names, in order."""
        return [trait.name for trait in self.traits]

    def __getitem__(self, name: str) -> Trait:
        if name not in self.names:
            raise ConfigError(f"The rubric has no trait {name!r}; its traits are {', '.join(self.names)}.")
        return self.traits[self.names.index(name)]

    def to_config(self) -> dict[str, Any]:
        """Return the `traits`, `scales` and `total` arguments of `TATConfig`."""
        scales = {t.name: {key: value for key, value in vars(t).items() if key != "name"} for t in self.traits}
        return {"traits": self.names, "scales": scales, "total": self.total and dict(vars(self.total))}


def build_from_settings(dataclass_type: Any, settings: object, context: str, **fixed_values: Any) -> Any:
    """Build a `Trait` or a `Total` from a user's mapping.

    Args:
        dataclass_type: `Trait` or `Total`.
        settings: The mapping of field names to values.
        context: The prefix of error messages, such as "Trait 'Ideas'".
        **fixed_values: Fields that the caller sets, and that `settings` may not contain.

    Returns:
        An instance of `dataclass_type`.

    Raises:
        ConfigError: If `settings` is not a mapping, or has an unknown key or an invalid value.
    """
    if not isinstance(settings, Mapping):
        raise ConfigError(f"{context}: expected a mapping of settings, got {settings!r}.")
    field_names = [f.name for f in fields(dataclass_type) if f.name not in fixed_values]
    if unknown := [key for key in settings if key not in field_names]:
        raise ConfigError(f"{context}: unknown setting {unknown[0]!r}; the settings are {', '.join(field_names)}.")
    # A required setting that is missing becomes None, so that the dataclass's validation names it.
    required = {key: None for key in field_names if key in ("min", "max", "trait", "weights")}
    return dataclass_type(**{**required, **settings, **fixed_values})


class TATConfig(PretrainedConfig):
    """The settings of `RobertaForTraitAwareScoring`.

    Args:
        traits: The traits' names, in the order of the model's outputs.
        scales: For each name, its `min` and `max`, and optionally the other fields of `Trait`.
        total: `{"trait": name, "weights": {name: weight}}`, where one trait is the sum of others.
        encoder_config: The encoder's own config, as a dict.
        window: The maximum number of content tokens in one encoder call.
        truncate: Whether to read only the first window, as both papers do.
        sentence_ends: Ids of sentence-final tokens. If given, separators divide introduction, body and conclusion.
        pooling: One of POOLINGS.
        head: "linear", or "mlp" for MultiTraitBERT's hidden layer and sigmoid.
        joint_rounding: Whether scores are rounded so that they add up to the rubric's total.
        length_term: Whether the essay's length is an input to its scores.
        count_words: Whether length is measured in words and runs of punctuation, instead of tokens.
        drop_unrelated: Whether passages that are unrelated to the rest of the essay are dropped before the encoder.
        neutral_names: Whether the tokenizer replaces every personal name with one placeholder.
        prose_gate: Whether a linear probe detects text that is not prose, and lowers its scores toward the minimum.
        margins: Each trait's half-width of the 90% prediction interval around `raw`. None gives no intervals.
        flags: The `limits` and `topic` thresholds of `flags_tat.compute_flags`. None disables those flags.
        reference_length: The assignment length in words that the length term assumes, for a model that accepts an
            `expected_length`. None for a model of one assignment.
        precision: The encoder's precision at inference. "auto" is fp16 on a GPU, bf16 on a CPU that has it, and
            otherwise int8. An encoder or a device that does not support a precision runs in fp32.
        model_name: The name that every result carries.
        description: What the model was trained to score, for reports and the model card.
        verdict: The held-out evaluation from training. Its "warning", if any, is copied to every record.
        format_version: The checkpoint format.
        **kwargs: Passed to `PretrainedConfig`.

    Raises:
        ConfigError: If a setting is invalid, or the format is newer than this release.
    """

    model_type = "trait-aware-scorer"
    has_no_defaults_at_init = is_composition = True  # the latter is the former's name in transformers 4.51

    def __init__(
        self,
        traits: list[str] | None = None,
        scales: dict[str, dict[str, Any]] | None = None,
        total: dict[str, Any] | None = None,
        encoder_config: dict[str, Any] | None = None,
        window: int = 510,
        truncate: bool = False,
        sentence_ends: list[int] | None = None,
        pooling: str = "trait-attention",
        head: str = "linear",
        joint_rounding: bool = True,
        length_term: bool = True,
        neutral_names: bool = False,
        prose_gate: bool = False,
        margins: dict[str, float] | None = None,
        flags: dict[str, Any] | None = None,
        reference_length: int | None = None,
        precision: str = "auto",
        model_name: str = "",
        description: str = "",
        verdict: dict[str, Any] | None = None,
        format_version: int = FORMAT_VERSION,
        count_words: bool = False,
        drop_unrelated: bool = False,
        **kwargs: Any,
    ) -> None:
        if format_version not in range(1, FORMAT_VERSION + 1):
            raise ConfigError(
                f"This checkpoint has format {format_version!r}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade essay-tat."
            )
        super().__init__(**kwargs)
        self.format_version = format_version
        self.traits = list(traits or [])
        self.scales = scales or {}
        self.total = total
        self.encoder_config = encoder_config or {}
        self.window = window
        self.truncate = truncate
        self.sentence_ends = sentence_ends or []
        self.pooling = pooling
        self.head = head
        self.joint_rounding = joint_rounding
        self.length_term = length_term
        self.count_words = count_words
        self.drop_unrelated = drop_unrelated
        self.neutral_names = neutral_names
        self.prose_gate = prose_gate
        self.margins = margins
        self.flags = flags
        self.reference_length = reference_length
        self.precision = precision
        self.model_name = model_name
        self.description = description
        self.verdict = verdict
        # The key is the model card's `pipeline_tag`, which the Hub's code snippet passes as the task. It must be the
        # only key for `pipeline(model=...)` to work without a task.
        self.custom_pipelines = {
            "text-classification": {"impl": "pipeline_tat.EssayScoringPipeline", "pt": ["AutoModel"]}
        }
        self.tokenizer_class = "PreTrainedTokenizerFast"  # without it, transformers 4.51 loads no tokenizer
        self.validate_settings()

    @property
    def rubric(self) -> Rubric:
        """The validated rubric that `traits`, `scales` and `total` describe."""
        traits = (
            build_from_settings(Trait, self.scales.get(name), f"Trait {name!r}", name=name) for name in self.traits
        )
        return Rubric(tuple(traits), None if self.total is None else build_from_settings(Total, self.total, "Total"))

    @property
    def has_evidence(self) -> bool:
        """Whether scores split exactly into one contribution per token."""
        return self.head == "linear" and self.pooling != "cls"

    def require_evidence(self) -> None:
        """Check that the architecture gives exact per-token evidence.

        Raises:
            ConfigError: If `has_evidence` is false.
        """
        if not self.has_evidence:
            cause = "an MLP head" if self.head == "mlp" else "cls pooling"
            raise ConfigError(f"This model has {cause}, so it has no exact evidence. Use ig, shap or attention.")

    def resolve_expected_length(self, expected_length: float | None = None) -> float | None:
        """Return the assignment length in words that essays are scored against.

        Args:
            expected_length: The caller's value, or None for `reference_length`.

        Returns:
            The length, or None for a model without a `reference_length`.

        Raises:
            ConfigError: If `expected_length` is not a number from 1 to `MAX_EXPECTED_LENGTH`, or the model has no
                `reference_length`.
        """
        if expected_length is None:
            return self.reference_length
        if self.reference_length is None:
            raise ConfigError(
                f"The model {self.model_name!r} takes no expected length, got {expected_length!r}. "
                "It learned the length of its own assignment."
            )
        is_number = isinstance(expected_length, Real) and not isinstance(expected_length, bool)  # includes NumPy's
        if not is_number or not 1 <= expected_length <= MAX_EXPECTED_LENGTH:
            raise ConfigError(
                f"The expected length must be a number of words from 1 to {MAX_EXPECTED_LENGTH:,}, "
                f"got {expected_length!r}."
            )
        return round(expected_length) if _is_integer(expected_length) else float(expected_length)

    def compute_length_scale(self, expected_length: float | None = None) -> float:
        """Return `reference_length / expected_length`, or 1. Arguments and errors are `resolve_expected_length`'s."""
        word_count = self.resolve_expected_length(expected_length)
        return self.reference_length / word_count if self.reference_length and word_count else 1.0

    def validate_settings(self) -> None:
        """Validate the settings. The model calls this again, as `from_pretrained` applies overrides after `__init__`.

        Raises:
            ConfigError: If a setting is invalid.
        """
        rubric = self.rubric
        for name in self.scales:
            rubric[name]  # raises for a scale that belongs to no trait
        for name, value, choices in (
            ("precision", self.precision, PRECISIONS),
            ("pooling", self.pooling, POOLINGS),
            ("head", self.head, HEADS),
            ("kind of encoder", self.encoder_config.get("model_type"), ENCODERS),
        ):
            if value not in choices:
                raise ConfigError(f"Unknown {name} {value!r}; use one of {', '.join(choices)}.")
        if self.head == "mlp" and (self.length_term or not self.truncate):
            raise ConfigError("The MLP head reads one window, so it needs truncate on and length_term off.")
        if self.reference_length is not None and not (_is_number(self.reference_length) and self.reference_length > 0):
            raise ConfigError(f"reference_length must be a positive number of words, got {self.reference_length!r}.")
        max_window = get_max_window_size(self.encoder_config)
        if not isinstance(self.window, int) or not 0 < self.window <= max_window:
            raise ConfigError(f"window must be from 1 to {max_window} tokens for this encoder, got {self.window!r}.")


def get_max_window_size(encoder_config: Mapping[str, Any]) -> int:
    """Return the maximum number of content tokens in one window.

    Two positions hold the start and end tokens, and RoBERTa's position ids also skip the first two.

    Args:
        encoder_config: The encoder's config, as a dict.
    """
    return encoder_config.get("max_position_embeddings", 512) - (4 if encoder_config["model_type"] == "roberta" else 2)


TATConfig.register_for_auto_class()
