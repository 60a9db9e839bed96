"""Items' levels. A fit runs their filter over all its rows as its last step, and an update runs it on. Read in order:

filter   the sums of `model.levels`, and how fast levels wander, by forward validation
rewards  what rows with rewards tell of the levels, and of the items' vectors

`implicit.update` tells the same of purchases.
"""
