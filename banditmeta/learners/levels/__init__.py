"""Items' levels, which a fit takes as its last step and an update as its only one. Read in this order:

half_life  how fast they wander, by forward validation
rewards    the step for rows with rewards
implicit   the step for implicit feedback

The filter itself is in `model.levels`.
"""
