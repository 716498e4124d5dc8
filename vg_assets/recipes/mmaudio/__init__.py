"""MMAudio: its recipes, encoders and stand-in checkpoints."""
