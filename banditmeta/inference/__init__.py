"""An agent's posterior over its task's w and δ, for M tasks at once. Read in this order:

arms               what a posterior is shown
conditioning       one row's update of a Gaussian
posterior          the posterior under one mixture component
random_effects     the same with user-item random effects
implicit_feedback  learning from items that a task chose by itself
mixture            the posterior under several components, and `belief_of`, which picks among these classes
choices            each arm's chance among a slate
replay             predicting and then learning along logged rows
hedging, index     the fallback prior of `Hedged`, and the exploration bonus of `alpha="auto"`

`least_squares` is the estimate of `Greedy`, which is no posterior.
"""
