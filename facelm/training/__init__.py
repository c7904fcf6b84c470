"""What the trainers share: faces in memory, augmented copies of them, and fitting networks."""
