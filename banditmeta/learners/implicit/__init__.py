"""The learner of implicit feedback, whose rows are only the items that tasks chose. Read in this order:

fit           the factorisation, which gives the items' vectors and a `Model`
model         that model, and the weight of its item-to-item term
cooccurrence  the item-to-item term
update        the prior with its items' levels, and what new rows do to it
"""
