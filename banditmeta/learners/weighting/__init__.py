"""The mathematics of `EigenWeighting`. `bm.fewshot` is its public face."""
