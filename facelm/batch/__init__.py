"""Running one model over many photos: in this process, in workers or on a cluster, and resumably."""
