"""Other tools' label files, read and written."""
