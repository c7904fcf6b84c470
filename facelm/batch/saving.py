"""A run into a result file, by way of a journal."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace

from facelm.batch.journal import journal_for
from facelm.batch.run import Run
from facelm.core.errors import FacelmError
from facelm.core.records import Summary
from facelm.io import artifacts
from facelm.io.files import PathLike
from facelm.io.replacement import (
    check_output,
    results_maker,
    unless_localized_again,
    unless_resumable,
    unless_untouched,
)
from facelm.io.results.files import required_format, write_results


def save_run(run: Run, output: PathLike, *, resume: bool, overwrite: bool) -> Summary:
    kind, job = required_format(output), run.job

    def check(photos: Callable[[], Iterable[str]]) -> None:
        check_output(output, run.sources, overwrite, unless_resumable if resume else unless_localized_again(photos))

    check_output(output, run.sources, overwrite, unless_resumable if resume else unless_untouched)
    if run.named and os.path.exists(output):  # A stream of names can only be checked at its end.
        tasks = list(run.tasks)
        run = replace(run, tasks=iter(tasks))
        if any(os.path.exists(task.image) for task in tasks):
            check(lambda: (task.image for task in tasks))
    with journal_for(output, job, resume=resume) as journal:
        with closing(run.outcomes(journal)) as outcomes:
            for outcome in outcomes:
                journal.add(outcome)
        if not journal.any_read and (journal.had_records or os.path.exists(output)):
            journal.undo()
            raise FacelmError(f"{output}: left as it was, since no photo could be read")
        check(journal.photos_read)  # Someone may also have edited it during a long run.
        header = artifacts.Header("results", job.model.scheme, job.settings, job.model.fingerprint, fingerprint=job.run)
        # Corrections that a resumed output may hold must not come to look like untouched output.
        maker, counts = "" if resume and overwrite else results_maker("localize", output), Counter[str]()
        write_results(output, Summary.counting(journal.records(), counts), header, kind, maker=maker)
    if journal.away:
        raise FacelmError(f"{output}: kept the earlier records of {journal.away} photos that are not there now")
    return Summary(**counts)
