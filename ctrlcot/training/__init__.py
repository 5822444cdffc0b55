"""One resumable training loop, and the LoRA routine on top of it."""
