"""The recipe for the noise estimator's weights."""
