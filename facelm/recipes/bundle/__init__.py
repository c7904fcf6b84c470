"""The recipe of the bundled model, which `make model` runs."""
