"""Finding faces: visual-word votes propose, and small networks and exemplar retrieval validate."""
