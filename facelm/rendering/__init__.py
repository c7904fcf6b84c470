"""Pictures and videos made from results: drawings, crops, and copies with the faces hidden."""
