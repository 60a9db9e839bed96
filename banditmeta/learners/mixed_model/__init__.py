"""Fitting the generalised linear mixed model of `model.model` to past tasks. Read in this order:

marginal        the likelihood of Gaussian rows, with each task's w integrated out
maximiser       its maximum at one rank
rank            the search for the rank
shrinkage       cross-validated shrinkage of that maximum
sites           any likelihood's rows as weighted Gaussian rows, by expectation propagation
slate_sites     the same for choices
corrections     what the sites get wrong about the covariance
groups          integrating out the user-item random effects
random_effects  their variances
profiles        what a task's profile adds to its mean
fit             the loop over all of those
components      a mixture in the place of the one Gaussian
drift           tasks that change
nonlinearity    a test for it; `splines` and `network` make the basis expansions
candidate       a fit with some of the last three, as a `Model`
selection       forward selection among candidates, by cross-validated prequential error
online          new rows under a fitted model

Everything here works on standardised features and rewards; see `learners.scaler`. The tuned numbers are in
`learners.settings`.
"""
