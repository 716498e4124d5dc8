"""The torch code of LTX-2's encoders, around stock diffusers and transformers models."""
