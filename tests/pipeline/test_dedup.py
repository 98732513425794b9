import random
import time

import pytest

from tests.support import fakes
from tests.support.photos import photo, photo_row, write_corpus, write_rows
from tests.support.projects import Project, metadata_of, rows_of

SHARED = photo(99)


def restyling(request):
    return [fakes.strategy("drawn", aspect="style.presentation")]


def attempts_by_image(result):
    return {row.source_image: row.provenance.attempt for row in rows_of(result) if row.anchor_id}


def add_copy(corpus, of, seeds, *, first):
    photo(of).crop((2, 2, 158, 118)).resize((320, 240)).save(corpus / "copy.jpg", quality=80)
    rows = [photo_row(corpus, seed) for seed in seeds]
    rows.insert(0 if first else len(rows), {"file_name": "copy.jpg", "caption": "A copy."})
    write_rows(corpus, rows)


def test_the_later_of_two_copies_in_a_corpus_is_reported(project, tmp_path, cli):
    add_copy(tmp_path / "corpus", 2, [1, 2, 3], first=False)

    result = project.build()

    assert (result.anchors, result.rejected) == (3, {"duplicate": 1})
    assert "the same picture as 2.png" in cli("why", project.root, "copy.jpg").out


def test_a_released_anchor_outranks_a_copy_that_is_listed_before_it(project, tmp_path):
    project.build()
    add_copy(tmp_path / "corpus", 2, [1, 2, 3], first=True)

    result = project.build()

    assert (result.rejected, result.new_release) == ({"duplicate": 1}, False)


def test_a_twin_that_copies_another_anchor_takes_its_next_attempt(project, script):
    script.hooks["propose"] = restyling
    script.hooks["edit"] = lambda request: photo(3) if request.attempt == 1 else None

    result = project.build()

    assert result.rejected == {"duplicate": 2, "unchanged": 1}
    assert set(attempts_by_image(result).values()) == {2}


def test_two_strategies_of_one_group_cannot_share_a_picture(project, script):
    script.hooks["edit"] = lambda r: (
        fakes.patched(photo(1), 0) if r.attempt == 1 and r.anchor_id == first else None
    )
    first = None
    project.build(limit=1, until="propose")
    first = script.calls[0][1].anchor_id

    rows = rows_of(project.build())

    attempts = {row.strategy.after: row.provenance.attempt for row in rows if row.strategy}
    assert attempts == {"a red thing": 1, "a blue thing": 2}


def test_a_released_twin_outranks_a_new_anchor_and_an_earlier_group(project, script, tmp_path):
    script.hooks["propose"] = restyling
    script.hooks["edit"] = lambda request: SHARED if request.attempt == 1 else None
    write_corpus(tmp_path / "corpus", [3])
    project.build()
    write_corpus(tmp_path / "corpus", [1, 99, 3])

    result = project.build()

    assert attempts_by_image(result) == {"1.png": 2, "3.png": 1}
    assert (result.anchors, project.versions()) == (2, ["1.0.0", "1.1.0"])


def test_a_loser_returns_when_the_winner_leaves(project, script, tmp_path):
    script.hooks["propose"] = restyling
    script.hooks["edit"] = lambda request: SHARED
    assert attempts_by_image(project.build()) == {"1.png": 1}
    write_corpus(tmp_path / "corpus", [2, 3])

    assert attempts_by_image(project.build()) == {"2.png": 1}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_release_does_not_depend_on_finishing_order(tmp_path, script, seed):
    corpus = write_corpus(tmp_path / "corpus", range(1, 7))

    def colliding(request):
        return photo(
            100 + random.Random(f"{seed}{request.anchor_id}{request.attempt}").randrange(4)
        )

    script.hooks.update(propose=restyling, edit=colliding)
    orderly = Project(tmp_path / "orderly", corpus).build()
    delays = random.Random(seed)
    script.batch_size = 1
    script.hooks["check"] = lambda request: time.sleep(delays.choice([0, 0, 0.15]))

    shuffled = Project(tmp_path / "shuffled", corpus).build()

    assert orderly.rejected["duplicate"] >= 2
    assert metadata_of(shuffled) == metadata_of(orderly)
    assert shuffled.rejected == orderly.rejected
