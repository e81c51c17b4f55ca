"""Multi-output ridge regression, with missing targets, a prior on its strength, and soft interval constraints."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import Ridge, RidgeCV

from evaluate_tat.agreement import FloatArray

RIDGE_ALPHAS = np.logspace(-1, 4, 21)
# A log-normal prior on alpha. With few samples, the leave-one-out error alone selects it almost at random.
PRIOR_ALPHA = 2.5
PRIOR_LOG_ALPHA_STD = 0.7
# The targets' covariance is pooled with this many observations of equally correlated traits.
COVARIANCE_PSEUDO_COUNT = 10
PRIOR_TRAIT_CORRELATION = 0.5
CONSTRAINT_ITERATIONS = 60
MIN_TARGETS_PER_TRAIT = 3


@dataclass
class IntervalConstraints:
    """Soft constraints `lower <= features @ coefficients.T <= upper`. A violation adds its square to the loss.

    Attributes:
        features: Shape (constraints, features).
        bounds: The lower and the upper bounds, of shape (2, constraints, traits).
        weights: Each constraint's weight in the loss, where one sample has weight 1, of shape (constraints,).
    """

    features: FloatArray
    bounds: FloatArray
    weights: FloatArray


def fit_ridge(features: FloatArray, targets: FloatArray, constraints: IntervalConstraints | None = None) -> FloatArray:
    """Fit a ridge regression with an intercept for each trait, selecting its strength by leave-one-out error.

    Args:
        features: Shape (samples, features), scaled to a total variance near 1.
        targets: Standardized targets, of shape (samples, traits). NaN is a missing target.
        constraints: Additional soft constraints on the coefficients.

    Returns:
        The coefficients, of shape (traits, features). They are zero for a trait with fewer than
        `MIN_TARGETS_PER_TRAIT` targets.
    """
    coefficients = np.zeros((targets.shape[1], features.shape[1]))
    # Traits that have targets for the same samples are fitted jointly.
    sample_masks, mask_indices = np.unique(~np.isnan(targets.T), axis=0, return_inverse=True)
    for mask_index, sample_mask in enumerate(sample_masks):
        if sample_mask.sum() >= MIN_TARGETS_PER_TRAIT:
            trait_mask = mask_indices.ravel() == mask_index
            # The weights are relative to all samples, so they would outweigh the targets of a sparsely labeled trait.
            trait_constraints = constraints and replace(
                constraints,
                bounds=constraints.bounds[..., trait_mask],
                weights=constraints.weights * sample_mask.mean(),
            )
            coefficients[trait_mask] = _fit_principal_components(
                features[sample_mask], targets[sample_mask][:, trait_mask], trait_constraints
            )
    return coefficients


def _fit_principal_components(
    features: FloatArray, targets: FloatArray, constraints: IntervalConstraints | None
) -> FloatArray:
    """Regress each principal component of `targets` with its own alpha, and return coefficients (traits, features).

    Traits are strongly correlated. Their common component is easy to learn, while their differences need stronger
    regularization.
    """
    centered_targets = targets - targets.mean(0)
    # The identity part of the prior covariance does not change the eigenvectors.
    scatter_matrix = centered_targets.T @ centered_targets + COVARIANCE_PSEUDO_COUNT * PRIOR_TRAIT_CORRELATION
    components = np.linalg.eigh(scatter_matrix).eigenvectors  # (traits, components)
    component_targets = centered_targets @ components
    alphas = _select_alphas(features, component_targets)
    ridge = Ridge(alphas).fit(features, component_targets)
    coefficients = ridge.coef_.reshape(len(components), -1).T  # (features, components)

    if constraints is not None:
        # Alternate between projecting the constrained predictions onto their bounds, and solving the ridge problem
        # with those projections as additional targets. One eigendecomposition serves every alpha and iteration.
        centered_features = features - features.mean(0)
        weighted_constraint_features = constraints.features.T * constraints.weights  # (features, constraints)
        gram_matrix = centered_features.T @ centered_features + weighted_constraint_features @ constraints.features
        eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix)
        sample_term = eigenvectors.T @ (centered_features.T @ component_targets)
        constraint_projection = eigenvectors.T @ weighted_constraint_features
        for _ in range(CONSTRAINT_ITERATIONS):
            predictions = constraints.features @ coefficients @ components.T  # (constraints, traits)
            constraint_targets = np.clip(predictions, *constraints.bounds) @ components
            right_hand_side = sample_term + constraint_projection @ constraint_targets
            coefficients = eigenvectors @ (right_hand_side / (eigenvalues[:, None] + alphas))
    return components @ coefficients.T


def _select_alphas(features: FloatArray, targets: FloatArray) -> FloatArray:
    """Return each target's posterior geometric mean of alpha, from its Gaussian leave-one-out likelihood."""
    squared_errors = RidgeCV(RIDGE_ALPHAS, store_cv_results=True).fit(features, targets).cv_results_
    mean_squared_errors = squared_errors.mean(0).reshape(-1, len(RIDGE_ALPHAS))  # (targets, alphas)
    log_likelihoods = -len(features) / 2 * np.log(mean_squared_errors + 1e-12)
    log_priors = -((np.log(RIDGE_ALPHAS / PRIOR_ALPHA) / PRIOR_LOG_ALPHA_STD) ** 2) / 2
    return np.exp(softmax(log_likelihoods + log_priors, axis=1) @ np.log(RIDGE_ALPHAS))
