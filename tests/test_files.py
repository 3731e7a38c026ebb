import os
import stat

import pytest

from gemm_tuner.files.writing import replace_file


def test_a_link_stays_a_link_and_its_file_keeps_its_permissions(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o640)
    (link := tmp_path / "link").symlink_to("real")
    replace_file(link, "new")
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", 0o640)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        replace_file(pipe, "through")
        assert reader.read() == "through"
    assert pipe.is_fifo()


def test_a_failure_names_the_file_and_keeps_the_old_one(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / ("long" * 63)).write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space left on device: '{path}'"):
        replace_file(path, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
