"""Two small convolutional networks: a detector and a landmark stage. Only their training needs PyTorch."""
