"""Each op's inputs, its formula in PyTorch, and how archload and its peers are called."""
