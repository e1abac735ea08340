"""Each question's parameters, under a prior from its subjects, its groups, such as its template, and its content."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array, hstack

from pipeline.features import Array, Catalog, State, View, at
from pipeline.latent.items import Items, ItemSettings, fit_items
from pipeline.latent.likeness import Alike
from pipeline.latent.priors import ContentPrior, fit_content_prior
from pipeline.latent.subjects import question_weights, tag_weights


def fit_questions(
    view: View, settings: ItemSettings, groups: Sequence[str], catalog: Catalog, content: Mapping[str, Array]
) -> State:
    """`content` is what a `text` stage says of each question, or nothing. Only answered questions cost time."""
    subjects, (item, first) = question_weights(catalog), view.distinct("question")
    answered, members = view.question[first], [_members(view.ints(name)[first]) for name in groups]
    weights = csr_array(hstack([subjects[answered], *members]))
    fitted = fit_items(view.student, item, view.correct, len(answered), settings, weights)
    ends = np.cumsum([subjects.shape[1], *(each.shape[1] for each in members)])
    by_subject, *by_group, common = np.split(fitted.prior, ends)
    items = _at_prior(np.vstack([by_subject, common]), subjects)
    items.mean[answered], items.spread[answered] = fitted.mean, fitted.spread
    state: State = {"answered": np.bincount(answered, minlength=len(items.mean)) > 0}
    if content:
        usual = _at_prior(items.prior, subjects)
        usual.mean[answered] = _at_prior(fitted.prior, weights).mean
        items, prior = fit_content_prior(items, usual, *_content(content, slice(None)))
        state["content"] = vars(prior)
    return state | items.state() | {"groups": dict(zip(groups, by_group, strict=True))}


def items_for(view: View, state: State, catalog: Catalog, content: Mapping[str, Array]) -> tuple[Items, Array]:
    """The items that the rows answer, and each row's. A question with no fitted answers stands at its prior."""
    item, first = view.distinct("question", *(name for name in ("tags", *state["groups"]) if name in view))
    question = view.question[first]
    items = Items(at(state["mean"], question), at(state["spread"], question), state["prior"])
    if (new := ~at(state["answered"], question, False)).any():
        unseen = _at_prior(items.prior, tag_weights(catalog)[view.ints("tags")[first[new]]])
        for name, effects in state["groups"].items():
            unseen.mean[:] += at(effects, view.ints(name)[first[new]], 0)
        if content:
            unseen = ContentPrior(**state["content"]).moved(unseen, *_content(content, question[new]))
        items.mean[new], items.spread[new] = unseen.mean, unseen.spread
    return items, item


def _members(codes: Array) -> csr_array:
    """Question x group: 1 for the group that a question is in, if any."""
    rows = np.flatnonzero(codes >= 0)
    return csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), codes.max(initial=0) + 1))


def _at_prior(prior: Array, weights: csr_array) -> Items:
    return Items(prior[:0], prior[:0], prior).with_new(weights)


def _content(content: Mapping[str, Array], questions: Array | slice) -> tuple[Alike, Array]:
    return Alike(content["found"], content["likeness"], content["among"])[questions], content["traits"][questions]
