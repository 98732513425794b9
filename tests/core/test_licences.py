import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccd.core.errors import InputError
from ccd.core.licences import allowed_by, may_edit, read_licence
from ccd.engine.settings_file import source_of

SPELLINGS = {
    "CC-BY-4.0": [
        "cc-by-4.0",
        "CC BY 4.0",
        "CCBY4.0",
        "Creative Commons Attribution 4.0 International",
        "https://creativecommons.org/licenses/by/4.0/deed.en",
        "https://spdx.org/licenses/CC-BY-4.0.html",
    ],
    "CC-BY-NC-ND-2.0": [
        "http://creativecommons.org/licenses/by-nc-nd/2.0/",
        "Attribution-NonCommercial-NoDerivs 2.0 Generic",
        "CC BY\u2013NC\u2013ND\xa02.0",
        "cc_by_nc_nd2.0",
        "by-nc-nd 2.0",
    ],
    "CC-BY-SA-3.0-DE": ["https://creativecommons.org/licenses/by-sa/3.0/de/", "CC BY-SA 3.0 de"],
    "LicenseRef-CC-BY-ND": ["Attribution-NoDerivs License", "CC BY-ND"],
    "CC0-1.0": ["CC0", "Creative Commons Zero", "creativecommons.org/publicdomain/zero/1.0/"],
    "LicenseRef-Public-Domain": ["Public domain", "PD-old"],
    "LicenseRef-No-Known-Restrictions": ["http://flickr.com/commons/usage/"],
    "Apache-2.0": ["Apache License, Version 2.0"],
    "MIT": ["MIT License"],
    "unknown": ["", None, "N/A"],
}


@pytest.mark.parametrize(
    ("text", "licence"), [(text, id) for id, texts in SPELLINGS.items() for text in texts]
)
def test_usual_spellings(text, licence):
    assert read_licence(text) == licence


@pytest.mark.parametrize("text", ["All rights reserved", "by the museum", "3", "©"])
def test_what_is_not_understood_grants_nothing(text):
    licence = read_licence(text)
    assert not may_edit(licence)
    assert not allowed_by("non-commercial", licence)


def test_a_typing_error_in_the_option_is_refused():
    with pytest.raises(InputError, match=r"--licence: .*SPDX"):
        source_of("photos", licence="CC-YB-4.0")


@given(st.sampled_from(["ND", "NoDerivs", "No Derivatives"]), st.sampled_from(" -_"), st.booleans())
def test_no_spelling_of_no_derivatives_allows_an_edit(words, gap, versioned):
    assert not may_edit(read_licence(gap.join(["CC", "BY", words, "4.0" * versioned])))


@given(st.text(max_size=30))
def test_reading_an_id_again_changes_nothing(text):
    assert read_licence(read_licence(text)) == read_licence(text)
