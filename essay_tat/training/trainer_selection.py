"""Select the trainer that implements a recipe."""

from essay_tat.training.baselines import SklearnTrainer
from essay_tat.training.finetuning import FineTuner
from essay_tat.training.head_trainer import HeadTrainer
from essay_tat.training.recipes import Recipe
from essay_tat.training.trainer import Trainer


def select_trainer_class(recipe: Recipe) -> type[Trainer]:
    """Return the class of the trainer for `recipe`."""
    if recipe.regressor is not None:
        return SklearnTrainer
    if recipe.requires_finetuning:
        return FineTuner
    return HeadTrainer
