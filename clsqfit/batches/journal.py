"""The journal of a batch's output folder: what was fitted, and which files are clsqfit's own.

`journal.jsonl` has two kinds of line. An `Outcome` is appended when a fit ends, under a key that
digests its data and its spec, so that `--resume` can reuse it. With `--each`, a line that names
only the fit's folder is appended before the fit starts, so that even a batch that was killed has
recorded every folder that it may have written to.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

import msgspec

from clsqfit import __version__
from clsqfit.batches.plan import EACH_FOLDER
from clsqfit.batches.task import Task
from clsqfit.errors import ClsqfitError, Place
from clsqfit.job import Job
from clsqfit.model.matrix_file import matrix_files
from clsqfit.reading.table import HeldTable
from clsqfit.report.files import Outputs, digest_of, writing
from clsqfit.report.folder import remove_results
from clsqfit.result.outcome import JOURNAL, Outcome, Outcomes
from clsqfit.result.saving import to_json

_LOCK = ".clsqfit.lock"

_Digests = dict[str, bytes]  # of the files in a fit's folder, by name


class _Line(msgspec.Struct, omit_defaults=True):
    """The fields that both kinds of line may have. They mean what they do in an `Outcome`."""

    key: str = ""
    folder: str | None = None
    digests: _Digests | None = None


class Journal(msgspec.Struct):
    """An open journal, with what earlier runs left in it. `open_journal` makes one."""

    folder: Path
    file: BinaryIO
    spec_digests: list[bytes]  # one for each y
    reusable: dict[str, bytes]  # the line of each earlier outcome, by its key
    earlier_folders: dict[str, _Digests | None]  # with their digests, if known

    def keyed(self, task: Task) -> Task:
        """The task with its key, or with none if its data cannot be read twice."""
        data = b""
        if isinstance(task.source, str):
            data = digest_of(Path(task.source))
        elif isinstance(table := task.source, HeldTable):
            data = repr((table.names, table.notes, table.faults)).encode()
            for lines, values, texts, _ in table.held:
                data += b"".join(
                    sha256(column.tobytes()).digest() for column in (lines, *values.values())
                )
                data += repr([column.tolist() for column in texts.values()]).encode()
        place = repr((task.file, task.group, task.folder)).encode()
        place += b"".join(each.keepsake for each in task.earlier or ())
        key = sha256(self.spec_digests[task.response] + place + data).hexdigest()[:32]
        return task._replace(key=key) if data else task

    def recall(self, task: Task) -> Outcome | None:
        """The task's earlier outcome, if every file that it wrote is still as it was."""
        with suppress(KeyError, msgspec.DecodeError):
            outcome = msgspec.json.decode(self.reusable.pop(task.key), type=Outcome)
            folder = self.folder / (task.folder or "")
            found = {name: digest_of(folder / name) for name in outcome.digests}
            if found == outcome.digests and (found or not task.folder):
                return msgspec.structs.replace(outcome, is_recalled=True)
        return None

    def announce(self, task: Task) -> None:
        """Record the task's folder before anything is written to it."""
        if task.folder:
            self.append(msgspec.json.encode(_Line(folder=task.folder)))

    def append(self, line: bytes) -> None:
        with writing(self.folder / JOURNAL):
            self.file.write(b"\n" + line)  # The break comes first, in case a kill cut a line short.

    def finish(
        self, outputs: Outputs, outcomes: Outcomes, inputs: Sequence[str | Path | int]
    ) -> None:
        """Leave only this batch's fits and lines. A folder that holds an input is spared."""
        self.file.close()
        with outputs.open(self.folder / JOURNAL) as file:
            file.writelines(msgspec.json.encode(each) + b"\n" for each in outcomes)
        if stale := self.earlier_folders.keys() - outcomes.folders:
            spared = {Path(each).resolve().parent for each in inputs if not isinstance(each, int)}
            for name in stale:
                if (self.folder / name).resolve() not in spared:
                    remove_results(self.folder / name, self.earlier_folders[name])
            with suppress(OSError):
                (self.folder / EACH_FOLDER).rmdir()


@contextmanager
def open_journal(folder: Path, jobs: Sequence[Job], resume: bool) -> Iterator[Journal]:
    """The folder's journal. No other batch can use the folder until the block ends."""
    with _locked(folder):
        with writing(folder / JOURNAL):
            file = (folder / JOURNAL).open("ab", buffering=0)
        with file:
            specs = [_spec_digest(job) for job in jobs]
            yield Journal(folder, file, specs, *_earlier_runs(folder / JOURNAL, resume))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout  # Only a batch with an output folder needs it.

    lock = FileLock(folder / _LOCK, blocking=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise ClsqfitError(
                "another batch is writing to this folder",
                "Wait for it to end, or choose another output folder.",
                Place(str(folder)),
            ) from None
    try:
        yield
    finally:
        # Removing the file is safe while it is held: filelock takes no lock on a removed file.
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()


def _earlier_runs(path: Path, resume: bool) -> tuple[dict[str, bytes], dict[str, _Digests | None]]:
    """The lines that may be reused, and the last word on each fit's folder."""
    reusable, folders = {}, {}
    with path.open("rb") as file:
        for text in file:
            with suppress(msgspec.DecodeError, UnicodeError):  # A kill may have cut it short.
                line = msgspec.json.decode(text, type=_Line)
                if resume and line.key:
                    reusable[line.key] = text
                if line.folder and Path(line.folder).parent == Path(EACH_FOLDER):
                    folders[line.folder] = line.digests
    return reusable, folders


def _spec_digest(job: Job) -> bytes:
    digest = sha256(msgspec.json.encode([__version__, job.spec.written, job.clock.label]))
    digest.update(to_json(job.baseline) if job.baseline else b"")
    for path in matrix_files(job.spec):
        digest.update(digest_of(path))
    return digest.digest()
