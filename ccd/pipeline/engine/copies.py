"""Confirms that two stored pictures are the same, once for each pair."""

from ccd.pipeline.hashing import digest
from ccd.pipeline.images.compare import could_be_same
from ccd.pipeline.records import Picture
from ccd.pipeline.store.cache import Answer, Cache, Outcome
from ccd.pipeline.store.pictures import Pictures


def are_copies(first: Picture, second: Picture, pictures: Pictures, cache: Cache) -> bool:
    if first.blob == second.blob:
        return True
    # Alignment is not quite symmetric, so the order must not depend on who asks.
    first, second = sorted((first, second), key=lambda picture: picture.blob)
    request = digest("copies", first.blob, second.blob)
    answer = cache.get(request)
    if answer is None:
        is_possible = could_be_same(*map(pictures.for_comparing, (first, second)))
        same = is_possible and pictures.compare(first, second).same
        answer = Answer(outcome=Outcome.DONE, result="true" if same else "false")
        cache.put(request, answer)
    return answer.result == "true"
