"""Local image descriptors. Arrays in, arrays out."""
