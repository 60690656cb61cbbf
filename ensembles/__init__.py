"""One Triton ensemble for each pipeline."""
