"""The model, as immutable values. Read in this order:

model        its equations, and `Model`
likelihoods  how a reward scatters about η
basis        basis expansions φ
summary      the model as one Gaussian, for policies that know no more
profiles     the model of a task whose profile is partly unknown
prior        `Prior`: a model, with what it needs to know of the user's columns
storage      a prior's file

`recoding` puts other logs into a prior's features, and `similarity` tells which items are alike.
"""
