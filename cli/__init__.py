"""The `facelm` command: one subcommand a file, each a thin layer over the library."""
