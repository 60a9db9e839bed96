"""Item features, fitted to logs with item ids. They are saved in a prior's `Schema`. Read in this order:

vectors        what an item's features are
means          an item's shrunk mean reward
factorisation  its latent factors, by variational Bayes
conditional    the update of one side of that factorisation, given the other
slopes         what a context changes for an item, by the same update
periods        what moves all rewards at once

`learners.features` fits them and applies them to the logs. `learners.implicit` makes those of implicit feedback.
"""
