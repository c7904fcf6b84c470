"""What a video's results say of each person over time."""
