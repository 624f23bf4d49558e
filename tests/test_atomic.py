import pytest

from cs336_data.core.atomic import atomic_path


def test_overlapping_writers_do_not_mix(tmp_path):
    destination = tmp_path / "new" / ("x" * 255)
    with atomic_path(destination) as outer:
        outer.write_text("outer")
        assert not destination.exists()
        with atomic_path(destination) as inner:
            inner.write_text("inner")
        assert destination.read_text() == "inner"
    assert [path.read_text() for path in destination.parent.iterdir()] == ["outer"]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
