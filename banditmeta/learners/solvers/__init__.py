"""The optimisers behind the learners that find a subspace first."""
