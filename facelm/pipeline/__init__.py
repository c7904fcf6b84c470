"""A model's stages, joined for one photo or one video."""
