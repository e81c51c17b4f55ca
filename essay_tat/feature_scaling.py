"""The scaling of features that training and selection share."""

import numpy as np

from evaluate_tat.agreement import FloatArray


def compute_feature_scales(features: FloatArray) -> FloatArray:
    """Compute Pareto scaling, which did better on validation splits than either standardization or no scaling.

    Args:
        features: Shape (samples, features).

    Returns:
        Multipliers proportional to 1 / sqrt(std) that give a total variance of 1, of shape (features,). A constant
        feature gets 0.
    """
    std = features.std(0)
    is_variable = std > 1e-6
    return is_variable / np.sqrt(np.where(is_variable, std * std.sum(), 1))
