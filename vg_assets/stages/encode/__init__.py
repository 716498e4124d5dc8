"""The stage that computes the features which the store lacks."""
