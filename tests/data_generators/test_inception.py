import pytest

from t2t_lite.data_generators.catalogue.inception import build_records
from t2t_lite.data_generators.catalogue.large_images import FlowersData
from t2t_lite.data_generators.class_folders import Folder
from tests import media


@pytest.mark.parametrize("is_listed", [False, True])
def test_records_are_built_from_a_folder_or_a_list(is_listed, tmp_path, caplog):
    folder, subset = media.stripes_folder(tmp_path / "files", 1), FlowersData("train")
    media.write(folder / "down/cut.png", b"no image")
    listed = [(path, path.parent.name) for path in folder.glob("*/*")]
    counts = build_records(
        subset, listed if is_listed else Folder(folder), ["down", "across"], tmp_path
    )
    assert counts == {"read": 3, "kept": 2, "dropped": {"broken_file": 1}}
    assert "cut.png: broken file" in caplog.text
    found = {x["image/class/text"][0]: x["image/class/label"][0] for x in subset.reader(tmp_path)}
    assert found == {b"down": 1, b"across": 2}
