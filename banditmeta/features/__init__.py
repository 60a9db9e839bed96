"""Fitted maps from a row to its features x. A map is saved as the `Schema` of a prior. Read in this order:

maps      applying one; NumPy only, so that serving loads nothing else
learning  the step that fits one to logs: `learn_features`
vectors   what an item's features are
means     an item's shrunk mean reward
factors   its taste factors, by variational Bayes
slopes    what a context changes for it
latents   the Gaussian regression that those two share
votes     the rows that they are learnt from

`splines` and `network` fit curves of those features, which `Auto` may add. A prior keeps them as its model's `Bend`.

Logs that hold only what tasks chose have their own three: `choices`, with its `choice_factors` and its tight `pairs`.
"""
