"""The torch code of MMAudio's encoders, which loads only in a worker."""
