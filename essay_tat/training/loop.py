"""The gradient descent loop, for both attention weights on cached hidden states and a full model.

Accelerate provides the mixed precision, collectives and trackers. Two of its features do not fit:

- `prepare(model)` wraps the model in `DistributedDataParallel`, which needs a backward pass in every process at every
  step. Here a batch may have fewer essays than there are processes, and one backward pass follows many forward passes.
- `load_state` reads from every process's own disk and unpickles registered objects without `weights_only`, and
  `save_state` writes the frozen weights too.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from transformers import get_linear_schedule_with_warmup

from data_tat.atomic_io import write_file_atomically
from data_tat.labels import LabeledEssays
from data_tat.splits import IndexArray
from essay_tat.distributed import is_main_process, run_on_main_process
from essay_tat.progress import create_progress_bar
from essay_tat.training.augmentation import PairwiseConstraints, ScoreFunction
from essay_tat.training.recipes import Recipe
from head_tat import compute_masked_regression_loss


class ValidationMetric(NamedTuple):
    """The criterion for selecting an epoch. Tuples compare in field order, and higher is better.

    Attributes:
        qwk: The validation QWK.
        negative_squared_error: Breaks ties in QWK, which occur when every score rounds to the mean.
    """

    qwk: float
    negative_squared_error: float


@dataclass
class _TrainingState:
    """The loop's progress. It has only types that `torch.load(weights_only=True)` accepts."""

    completed_epochs: int = 0
    best_epoch: int = 0  # counted from 1
    best_metric: tuple[float, ...] | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def _split_batch_evenly(batch: IndexArray, process_count: int) -> list[IndexArray]:
    return np.array_split(batch, min(process_count, len(batch)))


@dataclass(kw_only=True)
class TrainingLoop:
    """Trains the parameters of a module that require gradients, with AdamW and a linear schedule.

    Every process iterates over the same batches and computes a subset of each batch's micro-batches.

    Attributes:
        module: The module to train in place.
        compute_scores: Runs `module` on texts.
        essays: The texts and the targets.
        recipe: The loss, optimizer and early stopping settings.
        seed: The seed of the batch order.
        constraints: The constraints to add to the loss, or None.
        validate: Evaluates `module` after each epoch, and the best epoch's weights are restored at the end. With None,
            the last epoch's are kept.
        split_batch: Maps a batch's indices and the process count to micro-batches, at least one per process if the
            batch is large enough.
        epoch_context: Creates a context that is active during each epoch's steps, but not during validation.
        seed_dropout: Whether to seed torch before each micro-batch, so that dropout is the same in a resumed run and
            in any process.
        show_progress: Whether to show a progress bar.
        state_path: The file that is written after each epoch and resumed from, or None.
        trackers: Accelerate trackers, or their names.
        log_directory: The trackers' output directory. Its last component is the run's name.
    """

    module: nn.Module
    compute_scores: ScoreFunction
    essays: LabeledEssays
    recipe: Recipe
    seed: int
    constraints: PairwiseConstraints | None
    validate: Callable[[], ValidationMetric] | None = None
    split_batch: Callable[[IndexArray, int], list[IndexArray]] = _split_batch_evenly
    epoch_context: Callable[[], AbstractContextManager[object]] = nullcontext
    seed_dropout: bool = False
    show_progress: bool = False
    state_path: Path | None = None
    trackers: Sequence[Any] = ()
    log_directory: Path = Path("runs")

    def run(self, train: IndexArray) -> None:
        """Train on the essays at the indices `train`, and leave the module in eval mode."""
        recipe, parameters = self.recipe, self._get_trainable_parameters()
        if not parameters or not recipe.epochs:
            return
        accelerator = Accelerator(
            device_placement=False, log_with=list(self.trackers) or None, project_dir=self.log_directory.parent
        )
        accelerator.init_trackers(self.log_directory.name, config={"seed": self.seed, **vars(recipe)})

        steps_per_epoch = math.ceil(len(train) / recipe.batch_size)
        step_count = recipe.epochs * steps_per_epoch
        groups = [{"params": [tensor], "lr": recipe.get_learning_rate(name)} for name, tensor in parameters.items()]
        adamw = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        scheduler = get_linear_schedule_with_warmup(adamw, round(recipe.warmup * step_count), step_count)
        optimizer = accelerator.prepare(adamw)
        stateful_objects = {"optimizer": optimizer, "scheduler": scheduler}
        if accelerator.scaler is not None:
            stateful_objects["scaler"] = accelerator.scaler
        state = self._load_state(stateful_objects)

        error_scale = self._compute_error_scale(self._get_targets(train))
        rng = np.random.default_rng(self.seed)
        epoch_orders = [rng.permutation(train) for _ in range(recipe.epochs)]  # independent of where a run resumes
        step = state.completed_epochs * steps_per_epoch
        with create_progress_bar(
            None, "Training", total=step_count, initial=step, unit=" steps", disable=not self.show_progress
        ) as progress_bar:
            while not self._is_finished(state):
                self.module.train()
                with self.epoch_context():
                    for batch in np.array_split(epoch_orders[state.completed_epochs], steps_per_epoch):
                        # Reserve one seed for each micro-batch, of which a step has at most `batch_size`.
                        dropout_seed = (self.seed * step_count + step) * recipe.batch_size
                        loss = self._accumulate_gradients(accelerator, batch, error_scale, dropout_seed)
                        loss = _sum_across_processes(accelerator, list(parameters.values()), loss)
                        accelerator.log({"loss": loss, "learning_rate": scheduler.get_last_lr()[0]}, step)
                        optimizer.step()
                        scheduler.step()
                        optimizer.zero_grad()
                        step += 1
                        progress_bar.update()
                self.module.eval()
                state.completed_epochs += 1

                if self.validate is not None:
                    metric = self.validate()
                    accelerator.log({"dev_qwk": metric.qwk}, step - 1)
                    progress_bar.set_postfix_str(f"dev QWK {metric.qwk:.3f} after epoch {state.completed_epochs}")
                    self._update_best_epoch(state, metric)
                self._save_state(state, stateful_objects)

        self.module.eval().load_state_dict(state.best_weights, strict=False)
        for tracker in accelerator.trackers:  # `end_training` would also destroy the process group
            tracker.finish()

    def _accumulate_gradients(
        self, accelerator: Accelerator, batch: IndexArray, error_scale: Tensor, dropout_seed: int
    ) -> float:
        """Run the forward and backward passes of this process's micro-batches, and return the sum of their losses."""
        label_counts = (~self._get_targets(batch).isnan()).sum(0)
        micro_batches = self.split_batch(batch, accelerator.num_processes)
        use_huber = self.recipe.loss == "huber"
        total_loss = 0.0
        for position in range(accelerator.process_index, len(micro_batches), accelerator.num_processes):
            indices = micro_batches[position]
            targets = self._get_targets(indices)
            if self.seed_dropout:
                torch.manual_seed(dropout_seed + position)
            with accelerator.autocast():
                scores = self.compute_scores([self.essays.texts[index] for index in indices])
                loss = compute_masked_regression_loss(scores, targets, error_scale, use_huber, label_counts)
                if self.constraints is not None:
                    constraint_loss = self.constraints.compute_loss(indices, scores, self.compute_scores, error_scale)
                    loss = loss + constraint_loss / len(batch)
            accelerator.backward(loss)
            total_loss += loss.item()
        return total_loss

    def _get_trainable_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.module.named_parameters() if parameter.requires_grad}

    def _get_targets(self, indices: IndexArray) -> Tensor:
        device = next(self.module.parameters()).device  # the accelerator's may be another one
        return torch.tensor(self.essays.targets[indices], dtype=torch.float32, device=device)

    def _compute_error_scale(self, train_targets: Tensor) -> Tensor:
        """Return the divisor of each trait's errors that `recipe.unit` selects, of shape (traits,)."""
        traits = self.essays.rubric.traits
        if self.recipe.unit == "spread":
            variance = (train_targets - train_targets.nanmean(0)).square().nanmean(0)
            return variance.sqrt().nan_to_num(1).clamp(min=1e-3)
        if self.recipe.unit == "range":
            return train_targets.new_tensor([trait.span for trait in traits])
        return train_targets.new_ones(len(traits))

    def _is_finished(self, state: _TrainingState) -> bool:
        if state.completed_epochs >= self.recipe.epochs:
            return True
        uses_early_stopping = self.validate is not None and self.recipe.patience > 0
        return uses_early_stopping and state.completed_epochs - state.best_epoch >= self.recipe.patience

    def _update_best_epoch(self, state: _TrainingState, metric: ValidationMetric) -> None:
        if state.best_metric is None or metric > state.best_metric:
            state.best_epoch = state.completed_epochs
            state.best_metric = tuple(metric)
            parameters = self._get_trainable_parameters()
            state.best_weights = {name: tensor.detach().to("cpu", copy=True) for name, tensor in parameters.items()}

    def _save_state(self, state: _TrainingState, stateful_objects: dict[str, Any]) -> None:
        if self.state_path is None or not is_main_process():
            return
        contents = {name: stateful.state_dict() for name, stateful in stateful_objects.items()}
        contents |= {"state": vars(state), "weights": self._get_trainable_parameters()}
        with write_file_atomically(self.state_path) as temporary_path:
            torch.save(contents, temporary_path)

    def _load_state(self, stateful_objects: dict[str, Any]) -> _TrainingState:
        """Restore an interrupted run. The main process broadcasts the file, as the others may not share its disk."""

        def read_state_file() -> dict[str, Any] | None:
            if self.state_path is None or not self.state_path.exists():
                return None
            return torch.load(self.state_path, map_location="cpu", weights_only=True)

        contents = run_on_main_process(read_state_file)
        if contents is None:
            return _TrainingState()
        self.module.load_state_dict(contents["weights"], strict=False)
        for name, stateful in stateful_objects.items():
            if name in contents:  # the interrupted run may have had no gradient scaler
                stateful.load_state_dict(contents[name])
        return _TrainingState(**contents["state"])


def _sum_across_processes(accelerator: Accelerator, parameters: list[nn.Parameter], loss: float) -> float:
    """Sum the gradients in place and the loss over all processes, in one all-reduce, and return the summed loss."""
    if accelerator.num_processes == 1:
        return loss
    gradients = [torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in parameters]
    local_values = [*(gradient.flatten() for gradient in gradients), gradients[0].new_tensor([loss])]
    summed_values = accelerator.reduce(torch.cat(local_values), "sum")
    *summed_gradients, summed_loss = summed_values.split([len(values) for values in local_values])
    for parameter, gradient in zip(parameters, summed_gradients, strict=True):
        parameter.grad = gradient.view_as(parameter)
    return float(summed_loss)
