"""What follows from points: pose, openness, sharpness and aligned crops."""
