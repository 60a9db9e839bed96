"""What `EigenWeighting` builds on: canonical `covariances`, the `interpolator`, and the `theory` of its risk."""
