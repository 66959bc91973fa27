"""The public functions and their `torch.library` registration."""
