"""CogVideoX, and scepter's use of its VAE: the recipes, encoders and stand-in checkpoints."""
