"""Beside django-helpdesk's own importer.

Every side gets the same mails as files, 200 a round, and SQLite with WAL and synchronous=FULL. The importer is
`manage.py get_email` on a Queue that reads a local folder, called in a warm process so that start-up does not count.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from contrib.benchmarks import helpdesk_side, mails
from contrib.benchmarks.bench import Bench, Installation
from contrib.benchmarks.results import Result, expect, in_turns, timed

BESIDE = "django-helpdesk's own importer"


def throughput(bench: Bench) -> Iterator[Result]:
    """Timed: `inlet.ingest` of a folder, through ledger and parser into a one-row host. Neither side notifies.

    `ingest` accepts up to 1 MB of mail in one commit, and stores each in a commit that also claims the next.
    """
    site, rounds, size = Installation(bench, "SQLite"), bench.size(7, quick=3), bench.size(200, quick=48)
    folders = mails.folders(site.folder, size)

    def ingest() -> float:
        before = site.desk.count()
        seconds = timed(partial(site.inlet.ingest, [next(folders)], source="files"))
        expect("new comments", site.desk.count() - before, size)
        return size / seconds

    ours, theirs = in_turns(rounds, ingest, partial(_helpdesk(bench, size), helpdesk_side.get_email, False))
    expect("conversations", site.desk.value("SELECT COUNT(DISTINCT ticket) FROM comment"), site.desk.count() * 3 // 4)
    yield Result("5 KB mails through ledger, parser and a one-row host, SQLite", ours, BESIDE, theirs, "/s", at_least=6)


def adapter(bench: Bench) -> Iterator[Result]:
    """Timed: the same folder into django-helpdesk through our adapter. Each side has a process and a database.

    With notifications off on both sides, ours is `inlet.ingest`. Imported mail is never answered, so with them on
    each file is accepted as live mail, in a commit of its own, and then delivered. Notifications end in memory.
    """
    rounds, size = bench.size(5, quick=3), bench.size(200, quick=48)
    ours, theirs = _helpdesk(bench, size, adapter=True), _helpdesk(bench, size)
    for notify in (False, True):
        sides = partial(ours, helpdesk_side.deliver, notify), partial(theirs, helpdesk_side.get_email, notify)
        through_adapter, imported = in_turns(rounds, *sides)
        work = f"the same mails into django-helpdesk through our adapter, notifications {'on' if notify else 'off'}"
        yield Result(work, through_adapter, BESIDE, imported, "/s", at_least=1.5 if notify else 1.2)


def _helpdesk(bench: Bench, size: int, adapter: bool = False) -> Callable[[Callable[[Path, bool], float], bool], float]:
    folder = bench.folder()
    folders = mails.folders(folder, size)
    process = bench.stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
    process.submit(helpdesk_side.set_up, folder, adapter).result()
    return lambda way, notify: process.submit(helpdesk_side.rate, way, next(folders), notify).result()
