from typing import Any

from facelm_cli import options

import facelm


@options.command("build-db", "facelm build-db labelled/ -o db.h5")
@options.training
@options.output("The database, such as db.h5.")
def command(**arguments: Any) -> None:
    """Voting, step 1: align exemplars and find their visual words.

    DATASETS are folders of photos with their labels, or annotation files.
    """
    facelm.build_db(**arguments)
