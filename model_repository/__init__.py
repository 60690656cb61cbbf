"""One folder for each Triton model. `flawscope serve` composes its repository from these."""
