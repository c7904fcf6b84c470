"""The local page for correcting points."""
