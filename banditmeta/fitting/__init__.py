"""From logs to the model's parameters. Read in this order:

units        coordinates in which features and rewards are of size one
sites        any likelihood's rows as weighted Gaussian rows
cells        a task's rows on one item, with their own part integrated out
marginal     the likelihood of Gaussian rows, with each task's w integrated out
corrections  what that gets wrong for sites
maximiser    its maximum at one rank
rank         the search for the rank
profiles     what a task's profile adds to its mean
own_parts    how large the items' own parts are
loop         the one loop: sites, then parameters, until neither moves
calibration  the parameters' shrinkage, by cross-validation
predictive   a new task's prior, with the parameters' own uncertainty
spread       how far an agent should follow its own rewards
sparsity     which features matter
curvature    whether residuals show curves, and the maps that are fitted to them
components   kinds of task
drift        tasks that change
candidate    a fit with those parts, as a `Model`
judge        whether a step makes a candidate better, on tasks that it never saw; by the rule in `significance`
news         what new rows teach of a fitted prior's items
population_step   and of its mean and covariance
choices      the weight of tight pairs, for logs that hold only what tasks chose

A task's *level* is its weight on the constant feature, the intercept.
"""
