"""Speed and memory, as ratios to a PyTorch peer measured in the same run."""
