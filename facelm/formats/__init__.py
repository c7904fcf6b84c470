"""Files of other tools, and facelm's own text formats. Conventions are converted here and nowhere else."""
