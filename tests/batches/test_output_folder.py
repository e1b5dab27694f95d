"""An output folder holds one batch's results, and all that its user put there."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import COMMAND, files_in, read_table, run, write_table

from clsqfit import threads
from clsqfit.batches.pools import Processes


def groups(path, *names):
    x = np.arange(4.0 * len(names))
    return write_table(path, g=np.repeat(names, 4), x=x, y=x**2)


@pytest.fixture
def batch(tmp_path):
    return ["batch", tmp_path / "d.csv", "--by", "g", "-b", "1, x", "-o", tmp_path / "out"]


def test_a_rerun_removes_old_fits_and_nothing_else(tmp_path, batch):
    data, fits = groups(tmp_path / "d.csv", "kept", "gone", "bad"), tmp_path / "out/fits"
    run(*batch, "--each")
    (fits / "mine").mkdir()
    for name in ("mine/fit.json", "d-gone/notes.txt", "d-gone/report.md", "d-gone/cv.csv"):
        (fits / name).write_text("my own")
    data.write_text(groups(data, "kept", "bad").read_text().replace("49.0", "oops"))
    run(*batch, "--each", status=2)
    assert sorted(each.name for each in fits.iterdir()) == ["d-gone", "d-kept", "mine"]
    assert files_in(fits / "d-gone") == ["cv.csv", "notes.txt", "report.md"]
    run(*batch, "--baseline", fits / "d-kept", status=2)
    assert (fits / "d-kept/fit.json").exists()  # It was an input.


def test_resume_restores_a_file_and_a_plain_batch_leaves_no_fits(tmp_path, batch):
    groups(tmp_path / "d.csv", "a", "b")
    run(*batch, "--each")
    (table := tmp_path / "out/fits/d-b/residuals.csv").unlink()
    assert "1 of 2" in run(*batch, "--each", "--resume").stderr
    assert len(read_table(table)) == 4
    run(*batch)
    assert not (tmp_path / "out/fits").exists()


def test_a_running_batch_keeps_others_out_and_a_killed_one_is_cleared_up(tmp_path, batch):
    groups(tmp_path / "d.csv", *(f"g{i}" for i in range(200)))
    first = subprocess.Popen([*COMMAND, *batch, "--each", "--jobs", "2"], start_new_session=True)
    try:
        deadline = time.monotonic() + 60
        while not (
            any(tmp_path.glob("out/fits/*/fit.json")) and any(tmp_path.glob("out/fits/*/.*.tmp"))
        ):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        os.killpg(first.pid, signal.SIGSTOP)
        assert "another batch is writing" in run(*batch, status=2).stderr
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()
    groups(tmp_path / "d.csv", "new")
    run(*batch)
    assert files_in(tmp_path / "out") == [
        "coefficients.png",
        "curves.png",
        "journal.jsonl",
        "summary.csv",
    ]


@pytest.mark.parametrize("count", [3, 10, 14])
def test_every_failing_file_is_in_the_ten_annotations_that_github_shows(tmp_path, count):
    x = np.arange(400.0)
    y = np.sin(x) + 50 * (x % 70 == 9)
    names = [write_table(tmp_path / f"run{i:02}.csv", x=x, y=y).name for i in range(count)]
    options = ["-b", "1, x", "--check", "outliers == 0", "--format", "github"]
    lines = run("check", *names, *options, cwd=tmp_path, status=1).stdout.splitlines()
    shown = [line for line in lines if line.startswith("::error")]
    assert len(shown) == 10
    assert all(name in "".join(shown) for name in names)
    assert sum("outliers == 0 failed" in line for line in lines) == 6 * count


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch):
    assert Processes(None, 128).size == 128
    monkeypatch.setattr(sys, "platform", "win32")
    assert Processes(None, 128).size == 61


def test_the_core_count_keeps_to_a_container_quota(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: 1)
    assert threads.core_count.__wrapped__() == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_a_worker_that_is_stopped_as_it_starts_just_ends(tmp_path):
    groups(tmp_path / "d.csv", "a", "b")
    script = (
        "import os, signal, clsqfit.__main__ as m; forks = [];"
        "os.register_at_fork(before=lambda: forks.append(1),"
        " after_in_child=lambda: len(forks) == 2 and os.kill(os.getpid(), signal.SIGTERM));"
        "m.main()"
    )
    options = ["batch", tmp_path / "d.csv", "--by", "g", "-b", "1, x", "-j", "2", "--format", "csv"]
    done = subprocess.run([sys.executable, "-c", script, *options], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr, done.stdout.count(b",ok,")) == (0, b"", 2)
