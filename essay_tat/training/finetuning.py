"""Train with the encoder in the loop: all of its weights, or LoRA adapters that are merged afterward."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.state import AcceleratorState
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from backends_tat import EncodedWindow
from data_tat.splits import IndexArray
from essay_tat.checkpoints.adapters import Adapter, extract_adapter
from essay_tat.distributed import map_distributed
from essay_tat.progress import create_progress_bar
from essay_tat.training.augmentation import PairwiseConstraints
from essay_tat.training.base_head_trainer import compute_class_calibration_scales
from essay_tat.training.head_trainer import HeadTrainer
from essay_tat.training.loop import TrainingLoop, ValidationMetric
from essay_tat.training.outlier_detection import adapt_prose_gate, fit_prose_gate
from essay_tat.training.prior import MIN_ADAPTATION_LABELS
from essay_tat.training.recipes import RECIPES, Recipe
from essay_tat.training.sequence_packing import use_sequence_packing
from essay_tat.training.trainer import FitIndices, HeldOutScores, Trainer, TrainingContext
from evaluate_tat.agreement import FloatArray
from evaluate_tat.folds import compute_fold_agreements
from evaluate_tat.prompts import encode_prompts
from modeling_tat import RobertaForTraitAwareScoring
from outputs_tat import PreparedEssay
from postprocessing_tat import round_scores
from windowing_tat import TokenSequence

MAX_GATE_ESSAYS = 300  # enough to fit the prose gate, without encoding every training essay again


class FineTuner(Trainer):
    """Trains the model end to end. With `recipe.closed_form`, it warm-starts from a head fitted on the frozen encoder.

    Args:
        context: The run's data and settings.
    """

    produces_model = True
    is_slow = True
    supports_trackers = True

    def __init__(self, context: TrainingContext) -> None:
        self.context = context
        # The recipe's optimizer settings are meant for the encoder, so the warm start uses those of `fast`.
        self._warm_start_trainer = HeadTrainer(context, attention_recipe=RECIPES["fast"])

    @classmethod
    def requires_validation(cls, recipe: Recipe) -> bool:
        """Return True: the epoch, the calibration and the prediction intervals all come from a validation set."""
        return True

    def count_fits(self, fits: Sequence[FitIndices]) -> int:
        """See `Trainer.count_fits`. With a warm start, progress is counted in heads."""
        return self._warm_start_trainer.count_fits(fits) if self.context.recipe.closed_form else len(fits)

    def fit(self, train: IndexArray, validation: IndexArray | None, fit_name: str) -> FineTunedPredictor:
        """See `Trainer.fit`."""
        if validation is None:
            raise ValueError("validation is None, but fine-tuning requires a validation set.")
        context, recipe = self.context, self.context.recipe
        # The warm start may create a model to fill the feature cache, which consumes random numbers. It comes before
        # seeding, so that a fit gives the same result whether or not it is the first of its run.
        initial_head = self._warm_start_trainer.fit_uncalibrated_head(train) if recipe.closed_form else None
        torch.manual_seed(context.seed)
        model = context.features.encoder.create_model().to(context.device)
        predictor = FineTunedPredictor(context, model, train, validation)

        if initial_head is None:
            model.head.set_mean_scores(model.head.base.new_tensor(context.essays.compute_mean_targets(train)))
        else:
            model.head.load_state_dict(initial_head.state_dict())
            model.head.freeze_all_but_attention()

        _configure_encoder(model.roberta, recipe)
        peft_model = _add_lora_adapters(model.roberta, recipe) if recipe.tuning == "lora" else None
        self._run_training_loop(predictor, fit_name)
        if peft_model is not None:
            predictor.adapter = extract_adapter(model.roberta)
            peft_model.merge_and_unload()

        self._calibrate_on_validation(predictor)
        if model.head.has_prose_gate:
            self._fit_prose_gate(predictor)
        if initial_head is None:  # otherwise the warm start has advanced the progress bar
            context.on_fit()
        return predictor

    def _run_training_loop(self, predictor: FineTunedPredictor, fit_name: str) -> None:
        context, recipe, model = self.context, self.context.recipe, predictor.model
        train = self._subsample_essays(predictor.train)
        loop = TrainingLoop(
            module=model,
            compute_scores=partial(self._compute_training_scores, model),
            essays=context.essays,
            recipe=recipe,
            seed=context.seed,
            constraints=self._build_constraints(predictor.train, len(train)),
            validate=None if recipe.choose_by == "last" else partial(self._compute_validation_metric, predictor),
            split_batch=self._split_batch_by_length,
            epoch_context=partial(use_sequence_packing, model),
            seed_dropout=True,
            show_progress=True,
            state_path=context.resume_cache.get_state_path(fit_name),
            trackers=context.settings.log_with,
            log_directory=Path(context.settings.log_dir, f"{context.run_name}-{fit_name}"),
        )
        loop.run(train)

    def _subsample_essays(self, train: IndexArray) -> IndexArray:
        """Return a random subset of `train` that has about `recipe.tuning_words` words, perturbed essays first."""
        max_word_count = self.context.recipe.tuning_words
        if not max_word_count:
            return train
        shuffled_indices = np.random.default_rng(self.context.seed).permutation(train)
        # A constraint enters the loss only in the batch of its source essay.
        is_source = np.isin(shuffled_indices, self.context.perturbed_examples.source_indices)
        shuffled_indices = np.concatenate([shuffled_indices[is_source], shuffled_indices[~is_source]])
        cumulative_word_counts = np.cumsum([len(text.split()) for text in self.context.get_texts(shuffled_indices)])
        essay_count = 1 + np.searchsorted(cumulative_word_counts, max_word_count)
        return np.sort(shuffled_indices[:essay_count])

    def _build_constraints(self, train: IndexArray, sample_size: int) -> PairwiseConstraints | None:
        """Return the warm start's constraints, with the same weight relative to `sample_size` essays of `train`."""
        if (constraints := self._warm_start_trainer.build_constraints(train)) is None:
            return None
        return replace(constraints, weights=constraints.weights * sample_size / len(train))

    def _split_batch_by_length(self, batch: IndexArray, process_count: int) -> list[IndexArray]:
        """Split a batch into micro-batches of similar lengths, which saves padding and does not change the gradient."""
        lengths = [len(text) for text in self.context.get_texts(batch)]
        micro_batch_count = min(max(self.context.recipe.accumulation, process_count), len(batch))
        return np.array_split(batch[np.argsort(lengths, kind="stable")], micro_batch_count)

    def _compute_training_scores(self, model: RobertaForTraitAwareScoring, texts: Sequence[str]) -> Tensor:
        token_ids = [self.context.features.encoder.tokenize(text) for text in texts]
        input_ids = pad_sequence(token_ids, batch_first=True, padding_value=model.roberta.config.pad_token_id)
        # The launcher's mixed precision, which the loop applies, takes precedence over the model's.
        uses_launcher_precision = AcceleratorState().mixed_precision != "no"
        # Checkpointed activations are recomputed outside this context, and must come from the same kernels.
        use_onednn = not self.context.recipe.gradient_checkpointing
        with nullcontext() if uses_launcher_precision else model.autocast_context(use_onednn):
            return model(input_ids.to(model.device)).scores

    def _compute_validation_metric(self, predictor: FineTunedPredictor) -> ValidationMetric:
        recipe, rubric = self.context.recipe, self.context.essays.rubric
        held_out = predictor.predict_held_out()
        essays = self.context.essays.select_rows(held_out.indices)
        raw_scores, labels = held_out.raw_scores, essays.labels
        if not np.isfinite(raw_scores).all():
            return ValidationMetric(-np.inf, -np.inf)
        scores = np.array([round_scores(rubric, row, recipe.joint_rounding) for row in raw_scores.tolist()])
        prompt_ids = encode_prompts(essays.prompts)
        trait_qwks = np.nan_to_num(
            [
                compute_fold_agreements(trait_scores, trait_labels, [len(scores)], prompt_ids)[0]["qwk"]
                for trait_scores, trait_labels in zip(scores.T, labels.T, strict=True)
            ]
        )
        qwk = trait_qwks.mean()
        if recipe.choose_by == "total" and rubric.total is not None:
            qwk = trait_qwks[rubric.names.index(rubric.total.trait)]
        return ValidationMetric(float(qwk), -float(np.nansum((raw_scores - labels) ** 2)))

    def _calibrate_on_validation(self, predictor: FineTunedPredictor) -> None:
        head, recipe, validation = predictor.model.head, self.context.recipe, predictor.validation
        texts = self.context.get_texts(validation)
        if recipe.calibrate:
            predictions = predictor.predict(texts)
            scales = compute_class_calibration_scales(self.context, head, predictor.predict, predictions, validation)
            head.scale_deviations(head.base.new_tensor(scales))
        elif not recipe.closed_form and not head.is_mlp:
            # Move the mean readout into the base. No score changes, and evidence becomes relative to the average essay.
            mean_scores = head.base.new_tensor(predictor.predict(texts).mean(0))
            head.shift_readout_center(mean_scores - head.base)
            head.set_mean_scores(mean_scores)

    def _fit_prose_gate(self, predictor: FineTunedPredictor) -> None:
        context, head = self.context, predictor.model.head
        class_texts = [*context.get_texts(predictor.train), *context.essays.unlabeled_texts]
        sample_indices = np.random.default_rng(context.seed).permutation(len(class_texts))[:MAX_GATE_ESSAYS]
        essay_states = predictor.compute_mean_states([class_texts[index] for index in sample_indices])
        if context.prior is not None and len(class_texts) <= MIN_ADAPTATION_LABELS:
            # A probe on so few essays rejects ordinary ones, and so few steps hardly move the hidden states.
            adapt_prose_gate(head, context.prior.head["gate"][0], context.prior.head["gate_bias"].item(), essay_states)
        else:
            gate_texts = context.perturbed_examples.select_gate_texts(predictor.train)
            fit_prose_gate(head, essay_states, *map(predictor.compute_mean_states, gate_texts))


@dataclass
class FineTunedPredictor:
    """A fine-tuned model. It implements `ModelPredictor`.

    Attributes:
        context: The run's data and settings.
        model: The model.
        train: The indices of its training essays.
        validation: The indices of its validation essays.
        adapter: The LoRA adapter that was merged into the encoder, if any.
    """

    context: TrainingContext
    model: RobertaForTraitAwareScoring
    train: IndexArray
    validation: IndexArray
    adapter: Adapter | None = None

    def predict(self, texts: Sequence[str]) -> FloatArray:
        """See `Predictor.predict`."""
        return self._map_texts(lambda states, length_features: self.model.head(states, length_features).scores, texts)

    def predict_held_out(self) -> HeldOutScores:
        """See `ModelPredictor.predict_held_out`."""
        return HeldOutScores(self.validation, self.predict(self.context.get_texts(self.validation)))

    def export_model(self) -> tuple[RobertaForTraitAwareScoring, Adapter | None]:
        """See `ModelPredictor.export_model`."""
        return self.model, self.adapter

    def compute_mean_states(self, texts: Sequence[str]) -> FloatArray:
        """Return each text's hidden states averaged over its tokens, of shape (texts, hidden)."""
        states = self._map_texts(lambda hidden_states, _: hidden_states.float().mean(0), texts)
        return states.reshape(len(texts), self.model.roberta.config.hidden_size)  # also when there are no texts

    def _map_texts(self, function: Callable[[Tensor, Tensor], Tensor], texts: Sequence[str]) -> FloatArray:
        """Apply `function` to each text's states to pool and length features, in eval mode and in every process."""
        model, encoder = self.model.eval(), self.context.features.encoder

        def apply_function(essay: PreparedEssay, outputs: list[EncodedWindow]) -> list[float]:
            return function(model.select_states_to_pool(outputs), essay.length_features.to(model.device)).tolist()

        def map_shard(shard: Iterable[str]) -> Iterator[list[float]]:
            essays = (model.prepare_essay(TokenSequence(encoder.tokenize(text))) for text in shard)
            return model.map_encoded(apply_function, essays)

        return np.array(list(map_distributed(map_shard, create_progress_bar(texts, "Scoring", unit=" essays"))))


def _configure_encoder(encoder: Any, recipe: Recipe) -> None:
    """Apply the recipe's freezing, gradient checkpointing and dropout settings."""
    encoder.requires_grad_(recipe.tuning == "full")
    if recipe.gradient_checkpointing:
        encoder.activation_checkpointing_enable()
    if not recipe.dropout:
        for module in encoder.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0


def _add_lora_adapters(encoder: Any, recipe: Recipe) -> Any:
    """Add LoRA in place to the linear modules of the top `recipe.lora_layers` layers, and return the PEFT model."""
    from peft import LoraConfig, get_peft_model  # it takes seconds to import

    first_layer = encoder.config.num_hidden_layers - recipe.lora_layers if recipe.lora_layers else 0
    module_names = []
    for name, module in encoder.named_modules():
        layer_match = re.search(r"\.(\d+)\.", name)
        if isinstance(module, nn.Linear) and layer_match and int(layer_match[1]) >= first_layer:
            module_names.append(name)
    config = LoraConfig(r=recipe.lora_rank, lora_alpha=2 * recipe.lora_rank, target_modules=module_names)
    peft_model = get_peft_model(encoder, config)
    for name in module_names:  # otherwise PEFT casts every input to fp32, and autocast casts it back
        encoder.get_submodule(name).cast_input_dtype_enabled = False
    return peft_model
