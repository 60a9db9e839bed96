"""The main settings of a fit, in one value. An ablation is another value: `replace(Settings(), shrinkage=False)`.

A threshold that only one step uses, and any numerical guard, is a constant beside its code.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    #: Of every random step.
    seed: int = 0

    # Mechanisms that no option of `Auto` turns off.

    #: A prior on μ, and REML's charge for the rows that μ and L use up; see `mixed_model.maximiser`.
    regularised: bool = True
    #: See `mixed_model.shrinkage`.
    shrinkage: bool = True
    #: See `mixed_model.corrections`.
    corrections: bool = True
    #: See `mixed_model.random_effects`.
    random_effects: bool = True
    #: How many directions beyond the rank are kept, and shrunk, where rows are few and the link is linear.
    weak_directions: int = 3
    #: See `mixed_model.wild`.
    wild_tasks: bool = True
    #: Whether the group lasso proposes fewer features.
    sparsity: bool = True
    #: Whether a sparse feature is scaled by the rows in which it is not zero; see `scaler`.
    active_rows: bool = True
    #: Whether item factors are fitted to the rewards' normal scores; see `items.vectors`.
    normal_scores: bool = True

    # The mixed model.

    #: In standard errors: how near the optimum a fit ends.
    tolerance: float = 0.2
    #: The log-likelihood that any part must gain for each of its parameters. At AIC's 1, the best direction in pure
    #: noise is a toss-up.
    penalty_per_parameter: float = 1.2
    #: A direction must also gain this for each row, and so must a sweep under a linear link. In large logs fainter
    #: gains are real, but change no choice.
    penalty_per_row: float = 2e-4
    #: The prior variance of a typical arm's η has a floor of σ² over this, so that an agent can outgrow its prior.
    floor_rows: int = 50
    #: With item ids, σ is at least this share of the rewards' deviation. A user who meets an item again often gives the
    #: same rating, and the likelihood would then grow without bound as σ falls.
    least_item_noise: float = 0.1
    #: After T past tasks, `Model.doubt` is 1/T, but no less than this: new tasks may differ from all old ones.
    least_doubt: float = 0.005
    #: The numbers of mixture components that are tried, and the leading directions in which they differ.
    component_counts: tuple[int, ...] = (2, 3, 4, 5, 6, 8, 12)
    component_directions: int = 10

    # Choosing among models.

    #: In standard errors, the held-out gain that counts; see `significance`.
    margin: float = 1.0
    selection_folds: int = 3
    #: The gain that leaves no doubt. It spares the remaining folds, and period effects and wandering levels need it.
    sure_margin: float = 3.0
    #: The share that the shrinkage's own error may add to the fit's. It decides how many folds are needed.
    shrinkage_error: float = 0.05
    #: Neither rule ends a cross-validation before it has held out so many tasks.
    fewest_held_out: int = 60
    #: The z-score of the test for non-linearity from which a basis expansion is tried. Its tail is heavy.
    least_z: float = 5.0

    # Samples, which bound the time that large logs take. Each is of whole tasks.

    #: For a likelihood's own parameters, drift, and the tests for other likelihoods and for non-linearity.
    sample_rows: int = 10_000
    selection_rows: int = 40_000
    #: For a basis expansion.
    expansion_rows: int = 100_000
    #: For the mixed model, where there are item ids. The item vectors are fitted to all rows.
    fitted_rows: int = 2_000_000
    #: For the search for the rank, the held-out tasks of the shrinkage, and mixture components.
    sample_tasks: int = 600
    #: A task counts for at most this many rows in a choice: more tell little more about how tasks differ.
    rows_per_task: int = 100

    # Basis expansions.

    #: At a column's quantiles. So many can follow about three waves, or as many steps.
    knots: int = 10
    most_spline_features: int = 400
    fourier_features: int = 48
    hidden_units: int = 64
    network_outputs: int = 12
    network_steps: int = 1500
    #: Adam's first one, which falls to zero along a cosine; and the decay of the input weights, as a share of it.
    learning_rate: float = 0.02
    weight_decay: float = 0.03

    # Item vectors.

    #: Up to this many items each get an indicator, in the place of factors.
    few_items: int = 30
    #: Content of up to this many columns is among the features itself, besides steering the factors.
    narrow_content: int = 32
    #: A context is crossed with indicators, or else with factors and content, up to this many features.
    most_indicator_crosses: int = 150
    most_crosses: int = 40
    #: A user's repeats of one item are capped at this quantile.
    repeat_quantile: float = 0.9
    #: The most factors, for ratings and for implicit feedback.
    factors: int = 20
    implicit_factors: int = 64
    #: The least variance of η that a factor of implicit feedback must explain.
    least_factor_variance: float = 2e-3
    #: The share of one side's posterior variance that the other's update counts. A fully factorised posterior ignores
    #: the errors that cancel, so with all of it, real factors fade.
    variance_share: float = 0.5
    sweeps: int = 13
    implicit_sweeps: int = 8
    #: Where a count divides, it counts as this many more.
    pseudo_rows: int = 10
    cross_fitting_folds: int = 10

    # Time.

    #: See `items.periods`.
    period_effects: bool = True
    #: The logs are cut into at most so many periods, with at least so many rows on average.
    most_periods: int = 400
    rows_per_period: int = 50
    #: See `levels.filter`.
    forward_blocks: int = 32
    #: Of the sites, in an update.
    update_sweeps: int = 5

    # Implicit feedback.

    #: In the factorisation, the sampled negatives for each chosen pair. An agent has the second number.
    negatives_per_row: int = 8
    agent_negatives: int = 2048
    #: Negatives are sampled in proportion to their rows to this power, as in word2vec.
    sampling_power: float = 0.75
    #: The items that each item has in the item-to-item term, and the weights that are tried for that.
    neighbours: int = 20
    cooccurrence_weights: tuple[float, ...] = (0, 1, 2, 4, 6, 9, 13, 20)
