def test_outputs_never_replace_an_input(cli, write, samples, tmp_path):
    original = (samples / "waits.csv").read_text()
    data = write(original, "data.png")
    (tmp_path / "link.json").symlink_to(data)
    arguments = ["gof", data, "--x", "minutes", "--model", "gamma"]
    assert cli(*arguments, "--plot", data).refused("is an input")
    assert cli(*arguments, "--save-model", tmp_path / "link.json").refused("is an input")
    assert cli(*arguments, "--plot", tmp_path / "no" / "p.png").refused("folder")
    assert data.read_text() == original


def test_a_failed_write_leaves_the_old_file(cli, ring, write, monkeypatch):
    old = write("old", "plot.png")

    def full_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full_disk)
    assert cli(*ring, "--plot", old).refused("No space")
    assert old.read_text() == "old" and list(old.parent.iterdir()) == [old]
