"""A user's own PyTorch network, as the training loop can use it."""
