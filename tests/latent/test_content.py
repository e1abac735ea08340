"""What is learnt from questions' wording and from the order of work, against slow and obvious versions."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from pipeline.errors import UserError
from pipeline.latent import likeness
from pipeline.latent.items import Items
from pipeline.latent.likeness import Cells, Points, find_alike, packed, unit
from pipeline.latent.ngrams import ngram_vectors, rarities
from pipeline.latent.priors import fit_content_prior
from pipeline.latent.sets import find_sets


def points(vectors, subject=None):
    size = len(vectors)
    subjects = csr_array((size, 0)) if subject is None else csr_array((np.ones(size), (np.arange(size), subject)))
    return Points(packed(vectors), subjects)


def alike_in(bank, k):
    codes = np.arange(len(bank.vectors))
    return find_alike(bank, codes, bank, Cells.of(bank.vectors, codes), k)


def test_ngram_cosines_match_those_of_sets_of_substrings():
    texts = ["what is the area of the square?", "what is the area of the circle?", "solve for x", "面积是多少 😀"]
    grams = [{text[at : at + n] for n in range(2, 6) for at in range(len(text) - n + 1)} for text in texts]
    every = sorted(set().union(*grams))
    present = np.array([[gram in own for gram in every] for own in grams])
    slow = unit(present * (np.log(5 / (1 + present.sum(axis=0))) + 1))
    fast = unit(ngram_vectors(pl.Series(texts), rarities(pl.Series(texts)), 16_384))
    assert fast @ fast.T == pytest.approx(slow @ slow.T, abs=0.03)


def test_case_spacing_and_digits_do_not_matter_and_no_text_gives_zeros():
    texts = pl.Series(["Add 12 and 7", None, " add  45\nAND 3", "", "x"])
    vectors = ngram_vectors(texts, rarities(texts), 64)
    assert vectors[0].any() and (vectors[0] == vectors[2]).all() and not vectors[[1, 3, 4]].any()
    assert (ngram_vectors(texts[2:3], rarities(texts), 64) == vectors[2]).all()


def test_neighbours_are_the_most_alike_other_questions():
    random = np.random.default_rng(0)
    subject = random.integers(0, 3, 40)
    bank = points(random.normal(1, 1, (40, 8)), subject)
    rows = unit(bank.vectors)
    slow = (rows @ rows.T + 0.1) / 1.1 * ((subject[:, None] == subject) + 0.2) / 1.2
    alike = alike_in(bank, 5)
    for code in range(40):
        best = [other for other in np.argsort(-slow[code]) if other != code][:5]
        assert alike.found[code].tolist() == best
        assert alike.likeness[code] == pytest.approx(slow[code, best], abs=1e-5)
        assert alike.among[code] == pytest.approx(slow[np.ix_(best, best)], abs=1e-3)


def test_a_large_bank_is_searched_in_bounded_cells_and_twins_are_still_found(monkeypatch):
    monkeypatch.setattr(likeness, "_CELL", 100)
    monkeypatch.setattr(likeness, "_SAMPLE", 50)
    random = np.random.default_rng(0)
    bank = points(np.tile(random.normal(0, 1, (400, 32)), (2, 1)) + random.normal(0, 0.1, (800, 32)))
    assert np.diff(Cells.of(bank.vectors, np.arange(800)).starts).max() <= 100
    assert (alike_in(bank, 3).found[:, 0] == (np.arange(800) + 400) % 800).mean() > 0.8


@pytest.mark.parametrize("telling", [True, False])
def test_the_prior_follows_content_only_where_content_tells(telling):
    random = np.random.default_rng(0)
    family, new = np.arange(600) % 60, np.arange(600) >= 540
    truth = random.normal(0, 1, 60)[family] if telling else random.normal(0, 1, 600)
    alike = alike_in(points(random.normal(0, 1, (60, 64))[family] + random.normal(0, 0.3, (600, 64))), 12)
    usual = Items(np.tile([0.0, 1, -30], (600, 1)), np.tile([1, 1e-9, 1e-9], (600, 1)), np.ones((2, 3)))
    fitted = Items(usual.mean.copy(), usual.spread.copy(), usual.prior)
    fitted.mean[~new, 0], fitted.spread[~new, 0] = 0.9 * (truth + random.normal(0, 1 / 3, 600))[~new], 0.1
    items, prior = fit_content_prior(fitted, usual, alike, np.empty((600, 0)))
    error = ((items.easiness - truth)[new] ** 2).mean() / (truth[new] ** 2).mean()
    assert error < (0.1 if telling else 1.03)
    assert (items.spread[new, 0].mean() < 0.2) if telling else (items.spread[new, 0].mean() > 0.7)
    later = prior.moved(usual, alike, np.empty((600, 0)))
    assert later.mean[new] == pytest.approx(items.mean[new], abs=1e-5)
    assert later.spread[new] == pytest.approx(items.spread[new], abs=1e-5)


def test_problem_sets_are_recovered_from_the_order_of_work():
    random = np.random.default_rng(0)
    question = (random.integers(0, 20, 1_500).repeat(8) * 30 + random.integers(0, 30, 12_000)).astype(np.int32)
    sets = find_sets(question, np.append(-1, question[:-1]), 601, resolution=5)
    planted = np.arange(600) // 30
    assert ((sets[:-1, None] == sets[:-1]) == (planted[:, None] == planted)).all()
    assert sets[-1] == -1


def test_a_sentence_encoder_is_loaded_from_a_folder(tmp_path):
    for library in ("onnxruntime", "tokenizers", "huggingface_hub"):
        pytest.importorskip(library)
    from pipeline.latent.sentences import download, files_in, load_encoder

    with pytest.raises(UserError, match="needs the files"):
        load_encoder(files_in(tmp_path))
    try:
        folder = download("Xenova/all-MiniLM-L6-v2")
    except UserError as error:
        pytest.skip(str(error))
    texts = pl.Series(["Add two fractions", "What is a half plus a third?", "Name the capital of Peru", None])
    vectors = load_encoder(files_in(folder)).vectors(texts)
    cosines = unit(vectors) @ unit(vectors)[0]
    assert cosines[1] > cosines[2] + 0.2 and np.isnan(vectors[3]).all()
