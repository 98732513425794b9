import time
from collections import Counter

import pytest

from ccd.backends.vlm.roles import VlmProposer
from ccd.core.directions import Tally, direction_of, lead, leads_of
from ccd.core.records import ProposeRequest
from ccd.core.taxonomy import Taxonomy, load_taxonomy
from ccd.pipeline.propose import told_up_to
from tests.support.fakes import strategy
from tests.support.photos import write_corpus
from tests.support.projects import Project
from tests.support.qwen_servers import VlmServer, text_of


def plan(subject, before, after, aspect="entity.attribute", **more):
    return strategy("", subject=subject, before=before, after=after, aspect=aspect, **more)


@pytest.mark.parametrize(
    ("aspect", "one", "other", "are_reverses"),
    [
        ("entity.attribute", "shirt|red|grey", "cars|Two gray cars.|two red cars", True),
        ("entity.attribute", "shirt|blue|yellow", "banana|a yellow banana|a blue banana", False),
        ("entity.attribute", "shirt|red|blue", "car|a blue car|a red truck", False),
        ("entity.attribute", "door|an open door|a shut door", "left door|closed|open", True),
        ("entity.attribute", "door|open|closed", "umbrella|closed|open", False),
        ("entity.attribute", "fence|a wooden fence|a metal fence", "fence|metal|wooden", True),
        ("entity.attribute", "fence|wooden|metal", "spoon|metal|wooden", False),
        ("entity.type", "dog|a dog|a cat", "pet|a cat|a dog", True),
        ("entity.type", "fox|a fox|an owl", "owl|an owl|a fox", True),
        ("entity.type", "man|man with a hat|man without a hat", "hat|without|with", True),
        ("entity.type", "man|man with a hat|man without a hat", "man|without a tie|with a tie", 0),
        ("entity.relationship", "dog|on the left|on the right", "man|at right|at left", True),
        ("entity.relationship", "dog|left|right", "dog|facing right|facing left", False),
        (
            "event.element",
            "dog|dog chases cat|cat chases dog",
            "cat|cat chases dog|dog chases cat",
            1,
        ),
        ("scene.type", "park|a dog in a park|a dog on a beach", "place|at a beach|in a park", True),
        ("entity.attribute", "dog|one dog|two dogs", "dogs|two dogs|one dog", True),
        ("own.aspect", "sleeve|long|short", "sleeve|short|long", True),
    ],
)
def test_a_change_and_its_reverse_are_known_by_their_words(aspect, one, other, are_reverses):
    first, second = (direction_of(plan(*text.split("|"), aspect)) for text in (one, other))
    assert (first.reverse == second) == bool(are_reverses)


def test_every_listed_change_can_be_told_from_its_states():
    for aspect in load_taxonomy().aspects:
        assert aspect.changes
        for change in aspect.changes:
            old, new = (state.partition("/")[0] for state in change.states[:2])
            way = direction_of(plan("thing", old, new, aspect.id))
            assert (way.change, way.before, way.after) == (change.name, old, new)


def test_a_taxonomy_may_bring_changes_of_its_own():
    change = {"name": "sleeves", "states": ["long", "short/cropped"], "alike": True}
    aspect = {"id": "a.b", "label": "B", "definition": "B.", "changes": [change]}
    plans = plan("shirt", "long", "short", "a.b"), plan("coat", "cropped", "long", "a.b")
    built_in, own = Tally(None), Tally(Taxonomy(aspects=[aspect]))
    for each in plans:
        built_in.add(each)
        own.add(each)
    assert built_in.balance.effective_pairs == 0
    assert own.balance.effective_pairs == 2


@pytest.mark.slow
def test_plans_follow_earlier_waves_alone_and_outlast_a_growing_corpus(
    tmp_path, script, monkeypatch
):
    monkeypatch.setattr("ccd.pipeline.propose._SMALLEST_WAVE", 3)
    script.batch_size = 1
    offers = [plan("shirt", "red", "blue"), plan("shirt", "blue", "red")]

    def planned(name, seeds, slow):
        made = {}

        def propose(request):
            time.sleep(0.05 * slow(int(request.anchor_id, 16)))
            made[request.captions[0]] = min(offers, key=lambda offer: lead(request, offer))
            return [made[request.captions[0]]]

        script.hooks["propose"] = propose
        Project(tmp_path / name, write_corpus(tmp_path / "corpus", seeds)).build(until="propose")
        return made

    whole = planned("whole", range(12), lambda id: id % 2)
    assert Counter(whole.values()) == dict.fromkeys(offers, 6)
    first = planned("grown", range(5), lambda id: 1 - id % 2)
    later = planned("grown", range(12), lambda id: 1 - id % 2)
    assert first | later == whole
    assert not first.keys() & later.keys()
    assert len(planned("grown", [99, *range(12)], lambda id: 0)) == 1


def test_the_models_offers_are_chosen_by_what_is_behind():
    proposer = object.__new__(VlmProposer)
    proposer._taxonomy = load_taxonomy()
    to_blue, to_green = plan("shirt", "red", "blue"), plan("shirt", "red", "green")
    offers = {
        "entity.attribute": [plan("shirt", "torn", "whole"), to_blue, to_green],
        "scene.attribute": [to_night := plan("street", "day", "night", "scene.attribute")],
        "event.category": [sitting := plan("man", "standing", "sitting", "event.category")],
    }

    def chosen(*earlier):
        leads = leads_of(Counter(map(direction_of, earlier)))
        request = ProposeRequest.model_construct(aspects=tuple(offers), most=2, leads=leads)
        return proposer.choose(request, offers)

    assert chosen() == [to_blue, to_night]
    assert chosen(plan("car", "green", "red"), to_night) == [to_green, sitting]


@pytest.mark.slow
def test_a_model_is_told_the_reverses_wanted_and_is_asked_again_only_for_new_changes(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("ccd.pipeline.propose._SMALLEST_WAVE", 1)
    own = '[[aspects]]\nid = "a.b"\nlabel = "B"\ndefinition = "Sleeves."\n'
    sleeves = '[[aspects.changes]]\nname = "sleeves"\nstates = ["long", "short"]\nalike = true\n'

    class Shortening(VlmServer):
        def reply(self, request):
            reply = super().reply(request)
            reply["strategies"][0] |= {"before": "long", "after": "short"}
            return reply

    with Shortening() as server:
        vlm = {"urls": [server.url], "model": server.model}
        base = {"profile": "gpu", "vlm": vlm, "backends": {"editor": "none", "search": []}}
        project = Project(tmp_path / "workspace", write_corpus(tmp_path / "corpus", [1, 2]), base)
        for taxonomy in (own, own, own + sleeves):
            (project.root / "taxonomy.toml").write_text(taxonomy)
            project.build(until="propose")
        asked = [text_of(request) for request in server.of_kind("propose")]

    assert ["two-way" in text for text in asked] == [False, False, True, True]
    assert ["sleeves: short → long" in text for text in asked] == [False, False, False, True]


def test_later_photos_wait_only_for_plans_that_were_asked_for_long_before():
    told = [told_up_to(position) for position in range(20_000)]

    assert told == sorted(told) and told[31:33] == [0, 32]
    assert min(position - told[position] for position in range(320, 20_000)) == 192
