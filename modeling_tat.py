"""The model: a shared encoder over windows of tokens, with attention pooling and a readout for each trait."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice, starmap
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

# These are top-level modules when installed, and siblings in a package when loaded as remote code. The `try` hides the
# absolute imports from transformers' import scan, which would take them for missing dependencies.
try:
    if TYPE_CHECKING or not __package__:
        from backends_tat import (
            EncodedWindow,
            EncoderBackend,
            WindowInputs,
            create_autocast_context,
            create_constant_weights_context,
            has_user_hooks,
            map_without_grad,
            move_window,
            prefers_batches,
            select_backend,
            select_compute_dtype,
        )
        from batching_tat import BatchEncoder, GroupFunction, WindowedT
        from configuration_tat import TATConfig
        from head_tat import ScoreTerms, TraitScoringHead, compute_masked_regression_loss
        from hub_tat import TATPreTrainedModel
        from outputs_tat import EncodedEssay, PreparedEssay, TraitScoringOutput, build_essay_output
        from parallel_tat import InputT, ResultT
        from preprocessing_tat import TokenPreprocessor
        from windowing_tat import TokenSequence, Windower, infer_token_ids
    else:
        # transformers 4.51 copies only the files that this one imports directly, hence the unused imports.
        from .backends_tat import (
            EncodedWindow,
            EncoderBackend,
            WindowInputs,
            create_autocast_context,
            create_constant_weights_context,
            has_user_hooks,
            map_without_grad,
            move_window,
            prefers_batches,
            select_backend,
            select_compute_dtype,
        )
        from .batching_tat import BatchEncoder, GroupFunction, WindowedT
        from .configuration_tat import TATConfig
        from .devices_tat import select_device  # noqa: F401
        from .english_tat import is_english_word  # noqa: F401
        from .essays_tat import TokenizedEssay  # noqa: F401
        from .flags_tat import compute_flags  # noqa: F401
        from .handler import EndpointHandler  # noqa: F401
        from .head_tat import ScoreTerms, TraitScoringHead, compute_masked_regression_loss
        from .hub_tat import TATPreTrainedModel
        from .int8_tat import round_weight  # noqa: F401
        from .onednn_tat import OneDnnMode  # noqa: F401
        from .outputs_tat import EncodedEssay, PreparedEssay, TraitScoringOutput, build_essay_output
        from .parallel_tat import InputT, ResultT
        from .pipeline_tat import EssayScoringPipeline  # noqa: F401
        from .postprocessing_tat import round_scores  # noqa: F401
        from .preprocessing_tat import TokenPreprocessor
        from .processes_tat import map_in_processes  # noqa: F401
        from .records_tat import Record  # noqa: F401
        from .relevance_tat import RelevanceDetector  # noqa: F401
        from .revision_tat import hash_weights  # noqa: F401
        from .sensitive_tat import find_sensitive_spans  # noqa: F401
        from .weight_cache_tat import assume_constant_weights  # noqa: F401
        from .windowing_tat import TokenSequence, Windower, infer_token_ids
        from .words_tat import TokenDecoder  # noqa: F401
except ImportError:
    raise


class RobertaForTraitAwareScoring(TATPreTrainedModel):
    """Scores essays of any length on every trait of a rubric.

    Args:
        config: The rubric and the architecture.

    Attributes:
        roberta: The encoder, of any supported family. RoBERTa's weights load only into an attribute of this name.
        head: The scoring head.
        preprocessor: The steps that depend on an essay's words.
        encoder_backend: A back end to use instead of the one that `select_backend` chooses, or None.
    """

    config_class = TATConfig
    config: TATConfig
    base_model_prefix = "roberta"
    supports_gradient_checkpointing = True
    encoder_backend: EncoderBackend | None = None
    _supports_sdpa = True
    _keep_in_fp32_modules_strict = ["head"]  # noqa: RUF012

    def __init__(self, config: TATConfig) -> None:
        super().__init__(config)
        config.validate_settings()
        encoder_config = AutoConfig.for_model(**config.encoder_config)
        options: dict[str, Any] = {}
        if encoder_config.model_type in ("roberta", "bert"):
            options["add_pooling_layer"] = False
        if config._attn_implementation == "eager":  # otherwise the encoder selects the fastest that it supports
            options["attn_implementation"] = "eager"
        self.roberta = AutoModel.from_config(encoder_config, **options)
        self.head = TraitScoringHead(
            encoder_config.hidden_size,
            config.rubric.traits,
            config.pooling,
            config.head,
            config.length_term,
            config.prose_gate,
        )
        self.preprocessor = TokenPreprocessor(config)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, TraitScoringHead):
            module.initialize_missing_weights()
        else:
            self.roberta._init_weights(module)

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        """Save as `PreTrainedModel.save_pretrained` does, under this model's state-dict keys."""
        kwargs.setdefault("save_original_format", False)  # otherwise the keys revert to the pretrained encoder's
        # transformers records only one auto class. PEFT loads a SEQ_CLS adapter's base model through the second.
        class_reference = f"{type(self).__module__.rpartition('.')[2]}.{type(self).__name__}"
        auto_map = dict.fromkeys(("AutoModel", "AutoModelForSequenceClassification"), class_reference)
        self.config.auto_map = (getattr(self.config, "auto_map", None) or {}) | auto_map
        super().save_pretrained(*args, **kwargs)

    @property
    def windower(self) -> Windower:
        """The windowing rules of the current config."""
        return Windower(self.config, self.roberta.config)

    @property
    def compute_dtype(self) -> torch.dtype:
        """The dtype of the encoder's matrix multiplications at inference."""
        return select_compute_dtype(self.roberta, self.config.precision)

    @property
    def uses_bf16(self) -> bool:
        """Whether `compute_dtype` is bf16."""
        return self.compute_dtype == torch.bfloat16

    @property
    def uses_batches(self) -> bool:
        """Whether inference without gradients runs on a `BatchEncoder`, as it does on a GPU."""
        return prefers_batches(self.device) and not self.training and self.encoder_backend is None

    def autocast_context(self, use_onednn: bool = True) -> AbstractContextManager[None]:
        """Return a context that runs the model in `compute_dtype` in training mode, where `forward` sets no precision.

        Args:
            use_onednn: Whether to use the oneDNN kernels where they are available.
        """
        return create_autocast_context(self.roberta, self.compute_dtype, use_onednn)

    def assume_constant_weights(self) -> AbstractContextManager[None]:
        """Return a context that validates oneDNN's prepacked weights once, not per call. No weight may change in it."""
        return create_constant_weights_context(self)

    def map_parallel(self, function: Callable[[InputT], ResultT], inputs: Iterable[InputT]) -> Iterator[ResultT]:
        """Lazily apply `function` to each input without gradients, in threads where that is safe.

        Args:
            function: A thread-safe function that runs this model.
            inputs: The inputs.

        Returns:
            The results, in input order.
        """
        return map_without_grad(self, function, inputs)

    def map_stream(
        self, function: Callable[[Iterable[InputT]], Iterator[ResultT]], inputs: Iterable[InputT]
    ) -> Iterator[ResultT]:
        """Run a streaming `function` on all the inputs on a GPU, so that they share batches, or on one per CPU thread.

        Args:
            function: A thread-safe function that runs this model, and lazily yields one result for each input.
            inputs: The inputs.

        Returns:
            The results, in input order.
        """
        if self.uses_batches:
            return function(inputs)
        return self.map_parallel(lambda item: next(function([item])), inputs)

    def encode_windows(
        self, windows: Sequence[WindowInputs], output_hidden_states: bool = False
    ) -> list[EncodedWindow]:
        """Run the encoder on the current back end. See `EncoderBackend.encode_windows`."""
        with self.assume_constant_weights():
            backend = self.encoder_backend or select_backend(self.roberta, self.compute_dtype, self.training)
            return backend.encode_windows(windows, output_hidden_states)

    def map_encoded(
        self, function: Callable[[WindowedT, list[EncodedWindow]], ResultT], essays: Iterable[WindowedT]
    ) -> Iterator[ResultT]:
        """Lazily encode essays without gradients: in batches on a GPU, and in threads on a CPU.

        Args:
            function: A thread-safe function of an essay and of the encoder's output for each of its windows.
            essays: Results of `prepare_essay`, or other objects with `windows`, on any device.

        Returns:
            The results of `function`, in input order.
        """
        return self._map_groups(lambda group, outputs: list(map(function, group, outputs)), essays)

    def _map_groups(
        self, function: GroupFunction[WindowedT, ResultT], essays: Iterable[WindowedT], batch_size: int | None = None
    ) -> Iterator[ResultT]:
        """Run `BatchEncoder.map_groups` on a GPU. On a CPU each essay is a group, and the groups run in threads."""
        if self.uses_batches:
            return BatchEncoder(self.roberta, self.compute_dtype, batch_size).map_groups(function, essays)

        def encode_essay(essay: WindowedT) -> ResultT:
            windows = essay.windows
            if prefers_batches(self.device):  # a GPU with an `encoder_backend`; Accelerate moves offloaded inputs
                windows = [move_window(window, self.device) for window in windows]
            return function([essay], [self.encode_windows(windows) if windows else []])[0]

        return self.map_parallel(encode_essay, essays)

    def prepare_essay(self, essay: TokenSequence) -> PreparedEssay:
        """Drop an essay's special tokens and unrelated passages, measure its length and split it into windows.

        Args:
            essay: Its tokens. On the CPU they need no GPU operation, wherever the model is.

        Returns:
            Tensors on the device of `essay`.
        """
        ids, windower, preprocessor = essay.input_ids, self.windower, self.preprocessor
        content_mask = windower.get_content_mask(ids)
        mask = content_mask.masked_scatter(content_mask, preprocessor.find_unrelated_tokens(ids[content_mask]))
        essay = essay.select_tokens(content_mask & ~mask)
        windows = windower.build_inputs(essay, self.get_input_embeddings())
        return PreparedEssay(ids, windows, preprocessor.compute_length_features(essay.input_ids), mask)

    def encode_essays(self, essays: Sequence[TokenSequence], output_hidden_states: bool = False) -> list[EncodedEssay]:
        """Prepare and encode some essays, in the caller's grad mode.

        Args:
            essays: Each essay's tokens, on the model's device.
            output_hidden_states: Whether to keep every layer's output.

        Returns:
            One encoding for each essay.
        """
        prepared_essays = list(map(self.prepare_essay, essays))
        if self.training or torch.is_grad_enabled() or output_hidden_states:
            all_windows = [window for essay in prepared_essays for window in essay.windows]
            outputs = iter(self.encode_windows(all_windows, output_hidden_states))
            return [essay.attach_outputs(list(islice(outputs, len(essay.windows)))) for essay in prepared_essays]
        return list(self.map_encoded(PreparedEssay.attach_outputs, prepared_essays))

    def select_states_to_pool(self, outputs: Sequence[EncodedWindow]) -> Tensor:
        """Concatenate the hidden states that are the head's input: every token's, or each window's first for `cls`.

        Args:
            outputs: The encoder's output for each window of one essay.

        Returns:
            Shape (tokens, hidden).
        """
        token_limit = 1 if self.config.pooling == "cls" else None
        return torch.cat([output.last_hidden_state[:token_limit] for output in outputs])

    def compute_score_terms(self, essay: EncodedEssay, expected_length: float | None = None) -> ScoreTerms:
        """Run the scoring head on one essay.

        Args:
            essay: One result of `encode_essays`.
            expected_length: As for `forward`.

        Returns:
            The terms, without a batch dimension.
        """
        length_scale = self.config.compute_length_scale(expected_length)
        return self.head(self.select_states_to_pool(essay.outputs), essay.length_features, length_scale=length_scale)

    def score_essays(
        self,
        essays: Iterable[PreparedEssay],
        expected_length: float | None = None,
        batch_size: int | None = None,
        **output_options: bool,
    ) -> Iterator[dict[str, Tensor]]:
        """Lazily run the encoder and the head without gradients: in batches on a GPU, and in threads on a CPU.

        Args:
            essays: Results of `prepare_essay`, on the CPU.
            expected_length: As for `forward`.
            batch_size: On a GPU, the maximum number of windows in a batch, or None for the default.
            **output_options: `output_evidence` and `output_attentions`, as for `forward`.

        Returns:
            Each essay's fields of `TraitScoringOutput` on the CPU, without a batch dimension, in input order.
        """
        length_scale = self.config.compute_length_scale(expected_length)

        def score_group(
            group: list[PreparedEssay], outputs: list[list[EncodedWindow]]
        ) -> list[tuple[PreparedEssay, ScoreTerms]]:
            hidden_states = list(map(self.select_states_to_pool, outputs))
            all_terms = self.head.score_essays(hidden_states, [essay.length_features for essay in group], length_scale)
            return list(zip(group, all_terms, strict=True))

        @torch.no_grad()
        def build_output(essay: PreparedEssay, terms: ScoreTerms) -> dict[str, Tensor]:
            return build_essay_output(self, essay, terms, **output_options)

        return starmap(build_output, self._map_groups(score_group, essays, batch_size))

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_evidence: bool = False,
        output_attentions: bool | None = None,
        return_dict: bool | None = None,
        output_trust: bool = False,
        token_type_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool | None = None,
        expected_length: float | None = None,
        output_unrelated: bool = False,
    ) -> TraitScoringOutput | tuple[Any, ...]:
        """Score a batch of complete essays. Do not truncate them: the model splits them into windows.

        Args:
            input_ids: Token ids, of shape (batch, tokens), with or without special tokens.
            attention_mask: 0 for padding and 1 otherwise, of shape (batch, tokens).
            labels: Targets on the rubric's scales, of shape (batch, traits). NaN or -100 is a missing label.
            output_evidence: Whether to return `base`, `length`, `evidence` and `attention`.
            output_attentions: Whether to return `attention`. For `cls` pooling it is the last layer's.
            return_dict: Whether to return a `TraitScoringOutput` instead of a tuple. None uses the config's value.
            output_trust: Whether to return `trust`.
            token_type_ids: Segment ids, of shape (batch, tokens).
            inputs_embeds: Word embeddings to encode, of shape (batch, tokens, hidden). Windows and length depend on
                token ids: those are `input_ids` if given, and otherwise the ids of the nearest word embeddings.
            output_hidden_states: Whether to return `hidden_states`. None uses the config's value.
            expected_length: The assignment's length in words, for a model with a `config.reference_length`, which is
                the default. It changes only the length term.
            output_unrelated: Whether to return `unrelated_mask`.

        Returns:
            A `TraitScoringOutput`, or a tuple of its fields that are not None.

        Raises:
            ValueError: If there is no input, a shape or `expected_length` is invalid, or the model cannot give the
                requested evidence.
            RuntimeError: Under TorchScript's tracer.
        """
        if torch.jit.is_tracing():
            raise RuntimeError(
                "The model cannot be traced: the graph would use the example's windows and length for every essay."
            )
        if output_evidence:
            self.config.require_evidence()
        if output_hidden_states is None:
            output_hidden_states = bool(self.config.output_hidden_states)
        if input_ids is None:
            if inputs_embeds is None:
                raise ValueError("Pass input_ids or inputs_embeds.")
            input_ids = infer_token_ids(inputs_embeds, self.get_input_embeddings())
        input_device = input_ids.device
        # A hook, such as Captum's on the embeddings, can introduce a tensor that requires gradients.
        needs_gradients = torch.is_grad_enabled() and (
            any(weight.requires_grad for weight in self.parameters()) or has_user_hooks(self)
        )
        can_stream = inputs_embeds is None and not (self.training or needs_gradients or output_hidden_states)
        if can_stream:  # the work on each essay's ids would otherwise wait for a GPU many times
            input_ids = input_ids.cpu()
            attention_mask, token_type_ids = (
                None if tensor is None else tensor.cpu() for tensor in (attention_mask, token_type_ids)
            )
        sequences = self.windower.split_batch(input_ids, attention_mask, token_type_ids, inputs_embeds)
        options = {"output_evidence": output_evidence, "output_attentions": bool(output_attentions)}
        with self.assume_constant_weights():
            if can_stream:  # only the states of one batch group, or of one essay per thread, are in memory
                essays = map(self.prepare_essay, sequences)
                essay_outputs = list(self.score_essays(essays, expected_length, None, **options))
            else:
                essay_outputs = [
                    build_essay_output(self, essay, self.compute_score_terms(essay, expected_length), **options)
                    for essay in self.encode_essays(sequences, output_hidden_states)
                ]
        fields: dict[str, Any] = {
            name: torch.stack([row[name] for row in essay_outputs]).to(input_device) for name in essay_outputs[0]
        }
        if not output_trust:
            del fields["trust"]
        if not output_unrelated:
            del fields["unrelated_mask"]
        if output_hidden_states:
            fields["hidden_states"] = fields["hidden_states"].unbind(-2)
        if labels is not None:
            fields["loss"] = self._compute_loss(fields["scores"], labels)
        output = TraitScoringOutput(**fields)
        return output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()

    def _compute_loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        if labels.shape != scores.shape:
            raise ValueError(f"labels must be (batch, traits) = {tuple(scores.shape)}, got {tuple(labels.shape)}.")
        loss = compute_masked_regression_loss(scores, labels.float())
        if self.training and loss.requires_grad:
            # A backward pass means that the weights are about to change, which invalidates the verdict and the margins.
            loss.register_hook(lambda _: self.clear_evaluation_metadata())
        return loss


RobertaForTraitAwareScoring.register_for_auto_class("AutoModel")
