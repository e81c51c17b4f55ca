"""Training: from labeled essays to a calibrated model and its held-out evaluation.

A run goes through these modules:

1. `api` has the entry points, and `recipes` their settings.
2. `experiment` validates the inputs, prepares the encoder, and perturbs some essays.
3. `trainer_selection` picks the one implementation of `trainer.Trainer` that the recipe needs.
4. `cross_validation` runs that trainer and the length baseline on each split.
5. `final_model` fits the model to save, and attaches its verdict, prediction intervals and flag thresholds.

Throughout, `indices` are positions in the experiment's `LabeledEssays`. `labels` are the human marks that scores are
evaluated against, and `targets` are the values that a model is fitted to. `raw_scores` are unrounded predictions.
"""
