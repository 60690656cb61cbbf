"""The method, as pure functions on arrays. Nothing here imports a runtime, Triton or torch."""
