"""What the notebooks compute, where that takes more than a few lines."""
