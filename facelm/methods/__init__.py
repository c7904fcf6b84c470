"""Ways to find faces and to fit points: each one's model, training and inference, on arrays."""
