"""The transformers pipeline, which turns essay text into records."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from itertools import tee
from numbers import Integral
from types import GeneratorType
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset
from transformers import Pipeline

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from devices_tat import select_device
        from essays_tat import TokenizedEssay, get_essay_error
        from flags_tat import SENSITIVE_FLAG, UNRELATED_FLAG, compute_flags, get_flag_reason
        from processes_tat import map_in_processes
        from records_tat import Passage, Record, TraitScore, build_trait_scores
        from sensitive_tat import find_sensitive_spans
        from windowing_tat import TokenSequence
    else:
        # transformers 4.51 copies only the files that this one imports directly, hence the unused imports.
        from .devices_tat import select_device
        from .english_tat import is_english_word  # noqa: F401
        from .essays_tat import TokenizedEssay, get_essay_error
        from .flags_tat import SENSITIVE_FLAG, UNRELATED_FLAG, compute_flags, get_flag_reason
        from .parallel_tat import defer_errors  # noqa: F401
        from .postprocessing_tat import round_scores  # noqa: F401
        from .processes_tat import map_in_processes
        from .records_tat import Passage, Record, TraitScore, build_trait_scores
        from .sensitive_tat import find_sensitive_spans
        from .windowing_tat import TokenSequence
except ImportError:
    raise

# The pipeline's interface includes the type of its results.
__all__ = ["PIPELINE_METHODS", "EssayScoringPipeline", "Record", "TraitScore", "is_essay_collection"]

PIPELINE_METHODS = ("evidence", "attention")  # the explanation methods that need only the forward pass
LOADER_ARGUMENTS = ("trust_remote_code", "framework")  # `transformers.pipeline` forwards these to the constructor


def is_essay_collection(inputs: object) -> bool:
    """Return whether `inputs` is a collection of essays instead of one essay.

    Raises:
        TypeError: If `inputs` is a mapping or a table, since iterating over one yields keys or rows, not essays.
    """
    if isinstance(inputs, Mapping) or hasattr(inputs, "columns") or hasattr(inputs, "column_names"):
        raise TypeError(f"Give an essay or a column of essays, not a whole {type(inputs).__name__}.")
    return isinstance(inputs, Iterable | Dataset) and not isinstance(inputs, str | bytes)


def _validate_counts(batch_size: object, worker_count: object) -> None:
    for name, value, minimum in (("batch_size", batch_size, 1), ("num_workers", worker_count, 0)):
        if value is not None and not (isinstance(value, Integral) and int(value) >= minimum):
            raise ValueError(f"{name} must be an integer of at least {minimum}, got {value!r}.")


def _find_sensitive_flags(text: str | None) -> list[str]:
    return [SENSITIVE_FLAG] if text and find_sensitive_spans(text) else []


def _get_output_options(method: str | None) -> dict[str, bool]:
    return {"output_evidence": method == "evidence", "output_attentions": method == "attention"}


@dataclass
class TextReview:
    """The part of a record that is computed from the essay's text.

    Attributes:
        flags: Keys of `flags_tat.FLAG_REASONS`.
        unrelated_passages: The passages that the scores leave out.
    """

    flags: list[str]
    unrelated_passages: list[Passage]


@dataclass
class LazyRecords:
    """The records of a sized collection of essays, which are scored during iteration.

    Attributes:
        essays: A list, or a map-style or iterable dataset that has a length.
        score_essays: Lazily maps essays to records.
    """

    essays: Any
    score_essays: Callable[[Iterable[Any]], Iterator[Record]]

    def __len__(self) -> int:
        return len(self.essays)

    def __iter__(self) -> Iterator[Record]:
        if isinstance(self.essays, IterableDataset):
            return self.score_essays(self.essays)
        return self.score_essays(self.essays[index] for index in range(len(self)))


class EssayScoringPipeline(Pipeline):
    """Scores essays. An invalid essay gives a record with an `error`, so that it does not fail the others.

    Args:
        model: The model.
        *args: Passed to `Pipeline`.
        device: As for `Pipeline`. None or "auto" is the first GPU that torch can compute on, or else the CPU.
        **kwargs: Passed to `Pipeline`. They include defaults for the options of `__call__`.

    Raises:
        ValueError: If `device` is unknown or unusable, or an option is invalid.
    """

    model: Any
    tokenizer: Any
    _load_tokenizer: Any = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = cast(Any, False)

    def __init__(self, model: Any, *args: Any, device: Any = None, **kwargs: Any) -> None:
        _validate_counts(kwargs.get("batch_size"), kwargs.get("num_workers"))
        if not isinstance(device, int) and getattr(model, "hf_device_map", None) is None:
            device = select_device(device)
        kwargs["device"] = device
        super().__init__(model, *args, **kwargs)

    def __call__(
        self, inputs: Any, *args: Any, num_workers: int | None = None, batch_size: int | None = None, **kwargs: Any
    ) -> Any:
        """Score one essay or several.

        Args:
            inputs: An essay, or a collection of essays.
            *args: Ignored, as in `Pipeline`.
            num_workers: On a GPU, the number of processes that tokenize and check the texts of a large job. The default
                is one less than the number of torch's threads, or 0 if the program runs other threads.
            batch_size: On a GPU, the maximum number of windows in a batch. It shrinks if memory runs out. A CPU is
                fastest on one unpadded window per thread, so it runs that way for every `batch_size`.
            **kwargs: `method="evidence"` or `"attention"` adds explanations. `expected_length` is the assignment's
                length in words, for a model with a `config.reference_length`.

        Returns:
            A `Record`, a list of them, or for a generator or a torch dataset, a lazy iterable of them.

        Raises:
            TypeError: If `inputs` is a table, or an option is unknown.
            ValueError: If `method` is unknown, `expected_length` is invalid for the model, or a count is invalid.
            MemoryError: If the GPU cannot hold a batch of one window.
        """
        _validate_counts(batch_size, num_workers)
        options = self._forward_params | self._sanitize_parameters(**kwargs)[1]
        methods = [options["method"]] if "method" in options else []

        def score_essays(essays: Iterable[Any]) -> Iterator[Record]:
            results = self.iter_records(essays, methods, options.get("expected_length"), batch_size, num_workers)
            return (record for (record,) in results)

        is_collection = is_essay_collection(inputs)
        if isinstance(inputs, GeneratorType | Dataset):
            return LazyRecords(inputs, score_essays) if hasattr(inputs, "__len__") else score_essays(cast(Any, inputs))
        with self.model.assume_constant_weights():
            records = list(score_essays(inputs if is_collection else [inputs]))
        return records if is_collection else records[0]

    @property
    def default_expected_length(self) -> float | None:
        """The `expected_length` that the constructor was given, or None."""
        return self._forward_params.get("expected_length")

    def copy_with_expected_length(self, expected_length: float | None) -> "EssayScoringPipeline":
        """Return a pipeline that shares the model, with `expected_length` as its default unless that is None.

        Raises:
            ValueError: If `expected_length` is invalid for the model.
        """
        pipeline, (_, options, _) = copy.copy(self), self._sanitize_parameters(expected_length=expected_length)
        pipeline._forward_params = {**self._forward_params, **options}
        pipeline._postprocess_params = {**self._postprocess_params, **options}
        return pipeline

    def resolve_expected_length(self, expected_length: float | None = None) -> float | None:
        """Return `expected_length`, or else the constructor's, or else the model's `reference_length`, if it has one.

        Raises:
            ValueError: If `expected_length` is invalid for the model.
        """
        if expected_length is None:
            expected_length = self.default_expected_length
        return self.model.config.resolve_expected_length(expected_length)

    def iter_records(
        self,
        essays: Iterable[Any],
        methods: Sequence[str] = (),
        expected_length: float | None = None,
        batch_size: int | None = None,
        worker_count: int | None = None,
    ) -> Iterator[list[Record]]:
        """Score essays lazily, with one forward pass each: in batches on a GPU, and in threads on a CPU.

        Args:
            essays: The texts, which are read a bounded number ahead of the results. On a GPU, the weights must not
                change until the last result.
            methods: Names from `PIPELINE_METHODS`, or none for scores only.
            expected_length: As for `__call__`.
            batch_size: As for `__call__`.
            worker_count: `num_workers` of `__call__`.

        Returns:
            For each essay in order, one record for each method, or a single record if there is no method.
        """
        expected_length = self.resolve_expected_length(expected_length)
        forward_method = "evidence" if "evidence" in methods else next(iter(methods), None)  # it includes attention
        record_methods: Sequence[str | None] = methods or [None]

        def build_records(outputs: dict[str, Any]) -> list[Record]:
            return [self.postprocess(outputs, method=name, expected_length=expected_length) for name in record_methods]

        def score_essay(text: Any) -> list[Record]:
            with self.model.assume_constant_weights():
                outputs = self.forward(self.preprocess(text), method=forward_method, expected_length=expected_length)
                return build_records(outputs)

        if not self.model.uses_batches:
            return self.model.map_parallel(score_essay, essays)
        outputs = self._forward_in_batches(essays, forward_method, expected_length, batch_size, worker_count)
        with self.model.assume_constant_weights():  # so that the revision is computed once, not for each record
            context = copy_context()
        return (context.run(build_records, essay_outputs) for essay_outputs in outputs)

    def _forward_in_batches(
        self,
        texts: Iterable[Any],
        method: str | None,
        expected_length: float | None,
        batch_size: int | None,
        worker_count: int | None,
    ) -> Iterator[dict[str, Any]]:
        """Lazily yield what `_forward` returns for each text, and its `review`."""

        def prepare_essays(chunk: list[Any]) -> list[dict[str, Any]]:
            """Do all the work that needs no encoder. An invalid essay is encoded as an empty one, to keep the order."""
            valid_texts = ["" if get_essay_error(text) else text for text in chunk]
            rows = []
            for text, essay in zip(chunk, TokenizedEssay.from_texts(self.tokenizer, valid_texts), strict=True):
                prepared = self.model.prepare_essay(TokenSequence(essay.ids))
                if essay.text:
                    review = self._review_text(essay, prepared.unrelated_mask, expected_length, is_prose=True)
                    rows.append({"prepared": prepared, "essay": essay, "review": review})
                else:
                    rows.append({"prepared": prepared, **self.preprocess(text)})
            return rows

        if method == "evidence":
            self.model.config.require_evidence()
        self.model.preprocessor.copy_tables_to_cpu()
        worker_count = self._num_workers if worker_count is None else worker_count
        model_rows, all_rows = tee(map_in_processes(prepare_essays, texts, worker_count))
        essays, batch_size = (row["prepared"] for row in model_rows), batch_size or self._batch_size
        outputs = self.model.score_essays(essays, expected_length, batch_size, **_get_output_options(method))
        return (row | output for output, row in zip(outputs, all_rows, strict=True))

    def _sanitize_parameters(
        self, method: str | None = None, expected_length: float | None = None, **other_options: Any
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        if method is not None and method not in PIPELINE_METHODS:
            raise ValueError(f"Unknown method {method!r}; the pipeline has {' and '.join(PIPELINE_METHODS)}.")
        if unknown_options := [name for name in other_options if name not in LOADER_ARGUMENTS]:
            raise TypeError(f"Unknown option {unknown_options[0]!r}; the options are `method` and `expected_length`.")
        options: dict[str, Any] = {"method": method} if method else {}
        if expected_length is not None:
            options["expected_length"] = self.model.config.resolve_expected_length(expected_length)
        return {}, options, options

    def preprocess(self, input_: Any, **_: Any) -> dict[str, Any]:
        """Return `{"essay": TokenizedEssay}`, or `{"error": reason, "text": text}` if it cannot be scored."""
        if error := get_essay_error(input_):
            return {"error": error, "text": input_ if isinstance(input_, str) else None}
        return {"essay": TokenizedEssay.from_text(self.tokenizer, input_)}

    def _forward(self, input_tensors: dict[str, Any], **options: Any) -> Any:
        if "error" in input_tensors:
            return input_tensors
        output = self.model(
            input_ids=input_tensors["essay"].ids[None].to(self.device),
            **_get_output_options(options.get("method")),
            output_hidden_states=False,
            output_trust=True,
            output_unrelated=True,
            return_dict=True,
            expected_length=self.resolve_expected_length(options.get("expected_length")),
        )
        return input_tensors | {name: tensor[0] for name, tensor in output.items()}

    def postprocess(self, model_outputs: Any, **options: Any) -> Record:
        """Return the record for one essay's model outputs, with explanations if `options` has a `method`."""
        expected_length = self.resolve_expected_length(options.get("expected_length"))
        if "error" in model_outputs:
            return self.build_error_record(model_outputs["error"], expected_length, model_outputs["text"])
        essay, review = model_outputs["essay"], model_outputs.get("review")
        scores, prose_gate, unrelated_mask = (model_outputs[name] for name in ("scores", "trust", "unrelated_mask"))
        record = self.build_scored_record(essay, scores, prose_gate, unrelated_mask, expected_length, review)
        if record["scores"] and (method := options.get("method")):
            token_values = model_outputs[method]
            if method == "attention":  # weights, not points: `base` is the special tokens' weight, so they sum to 1
                base, length = 1 - token_values.sum(0), torch.zeros(token_values.shape[1])
            else:
                base, length = model_outputs["base"], model_outputs["length"]
            record["method"] = method
            record["explanations"] = essay.build_explanations(self.model.config.traits, base, length, token_values)
        return record

    def build_scored_record(
        self,
        essay: TokenizedEssay,
        scores: Tensor,
        prose_gate: Tensor,
        unrelated_mask: Tensor,
        expected_length: float | None = None,
        review: TextReview | None = None,
    ) -> Record:
        """Return the record of an essay that the head has scored. It has an `error` if a score is not finite.

        Args:
            essay: The essay.
            scores: Its unrounded scores, of shape (traits,).
            prose_gate: Its prose gate, which has one element.
            unrelated_mask: True for the tokens that the encoder did not read, of shape (tokens,).
            expected_length: The length in words that it was scored against. The default is the constructor's.
            review: Its review, if that was computed in advance on the assumption that it is prose.
        """
        expected_length, raw_scores = self.resolve_expected_length(expected_length), scores.tolist()
        if not all(map(math.isfinite, raw_scores)):
            error = "The model gave no finite score for this essay."
            return self.build_error_record(error, expected_length, essay.text)
        gate = prose_gate.item()
        if review is None or gate < 1:
            review = self._review_text(essay, unrelated_mask.cpu(), expected_length, is_prose=gate >= 1)
        record = self._build_record(
            build_trait_scores(self.model.config, raw_scores, gate), expected_length, review.flags
        )
        if review.unrelated_passages:
            record["unrelated_passages"] = review.unrelated_passages
        return record

    def _review_text(
        self, essay: TokenizedEssay, unrelated_mask: Tensor, expected_length: float | None, is_prose: bool
    ) -> TextReview:
        config, passages = self.model.config, essay.locate_passages(unrelated_mask)
        conditions = {
            "not_prose": not is_prose,
            "truncated": self.model.windower.is_truncated(essay.ids[~unrelated_mask]),
            UNRELATED_FLAG: bool(passages),
        }
        model_flags = [flag for flag, applies in conditions.items() if applies]
        text = essay.normalize_without(self.tokenizer, passages) if config.flags else ""
        scoring_flags = compute_flags(text, config.flags, model_flags, config.compute_length_scale(expected_length))
        return TextReview([*_find_sensitive_flags(essay.text), *scoring_flags], passages)

    def build_error_record(self, error: str, expected_length: float | None = None, text: str | None = None) -> Record:
        """Return the record of an essay that was not scored.

        Args:
            error: The reason.
            expected_length: The call's expected length in words, if it has one.
            text: The essay, if it could be read. It is still checked for `SENSITIVE_FLAG`.
        """
        record = self._build_record(None, self.resolve_expected_length(expected_length), _find_sensitive_flags(text))
        return {**record, "error": error}

    def _build_record(
        self, scores: dict[str, TraitScore] | None, expected_length: float | None, flags: Sequence[str]
    ) -> Record:
        config = self.model.config
        model_name, revision = config.model_name or config.name_or_path, self.model.compute_revision()
        record: Record = {"model": model_name, "revision": revision, "scores": scores, "flags": list(flags)}
        if expected_length is not None:
            record["expected_length"] = expected_length
        if warning := (config.verdict or {}).get("warning"):
            record["warning"] = warning
        if flags:
            record["reasons"] = [get_flag_reason(flag, expected_length) for flag in flags]
        return record

    @staticmethod
    def build_label_rows(record: Record) -> list[dict[str, Any]]:
        """Convert a record to the `{label, score}` rows of a text-classification widget.

        Args:
            record: One essay's result.

        Returns:
            A row for each trait. A widget shows nothing else, so the flags, expected length, warning and error follow
            as rows too.
        """
        rows = [{"label": name, "score": entry["score"]} for name, entry in (record["scores"] or {}).items()]
        notes = [f"flag: {flag}" for flag in record["flags"]]
        notes += [f"{key}: {record.get(key)}" for key in ("expected_length", "warning", "error") if key in record]
        return rows + [{"label": note, "score": 1} for note in notes]
