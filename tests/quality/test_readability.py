import zipfile

import pytest
from PIL import Image, ImageDraw, ImageFont

from pipeline.quality.images import image_folder, images_in

TOTALS = "QuestionId,n_answers,n_correct\n1,100,50\n2,100,50\n3,100,50\n4,100,50\n"


def draw(path, lines, background="white"):
    image = Image.new("RGBA", (384, 256), background)
    pen = ImageDraw.Draw(image)
    for line in range(lines):
        pen.text((16, 14 + 44 * line), "What is the area of this shape?", "black", ImageFont.load_default(22))
    if not lines:
        pen.line([(40, 220), (340, 220), (200, 30), (40, 220)], "blue", 3)
    path.parent.mkdir(exist_ok=True)
    (image if path.suffix == ".png" else image.convert("RGB")).save(path)


def test_longer_wording_ranks_higher(run, tmp_path):
    (wording := tmp_path / "wording.csv").write_text(
        'id,text\n1,2 + 2?\n2,"Add two,\nthen two more."\n3,\n4,Add 2 to 2\n'
    )
    ranking, about, _ = run(TOTALS, "--questions", wording)
    assert ranking["text"].to_list() == [4, 19, None, 7]
    assert ranking["aidemy_rank"].to_list() == [4, 1, 2, 3]
    assert "text" in about["rankings"]["aidemy"]["used"]


def test_wording_goes_with_raw_answers_too(answers, run, tmp_path):
    (wording := tmp_path / "wording.csv").write_text("QuestionId,question_text\n4,Add 2 to 2\n5,Why?\n")
    assert run(answers, "--questions", wording)[0]["text"].drop_nulls().to_list() == [7, 4]


def test_text_is_found_in_drawn_images(run, tmp_path):
    pytest.importorskip("rapidocr")
    draw(tmp_path / "images" / "1.jpg", 1)
    draw(tmp_path / "images" / "2.png", 5, background=(0, 0, 0, 0))
    draw(tmp_path / "images" / "3.png", 0)
    draw(tmp_path / "images" / "4.jpg", 3)
    ranking, _, _ = run(TOTALS, settings=["quality.images=images"])
    one, five, none, three = ranking["text"]
    assert none < 0.01 and 0.05 < one < 0.15
    assert (three / one, five / one) == pytest.approx((3, 5), rel=0.25)
    assert ranking["aidemy_rank"].to_list() == [3, 1, 4, 2]
    (tmp_path / "images" / "1.jpg").write_text("not a picture")
    assert "1.jpg cannot be read" in run(TOTALS, settings=["quality.images=images"], fails=True)


def test_images_are_found_inside_a_download(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        for name in ("data/images/7.jpg", "data/images/._7.jpg", "data/images/notes.txt"):
            archive.writestr(name, "")
    assert list(images_in(image_folder(tmp_path / "data.zip"))) == ["7"]
    assert image_folder(tmp_path) is None


def test_the_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setattr("pipeline.quality.images.find_spec", lambda name: None)
    assert ".[ocr]" in run(TOTALS, settings=["quality.images=images"], fails=True)
