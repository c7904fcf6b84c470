"""One function for each command: paths in, paths out."""
