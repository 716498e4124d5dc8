"""The stage that computes sample rows again in plain float32, and compares."""
