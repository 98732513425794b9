"""Reads licence names, URLs and SPDX ids, and says what each licence allows."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from ccd.core.records import UNKNOWN_LICENCE

Policy = Literal["commercial", "non-commercial"]

_UNSTATED = {"", "unknown", "none", "null", "n/a", "na", "nan", "?", "-", "noassertion"}
_PUBLIC_DOMAIN = {
    r"\b(cc|commons)[ -]?(0|zero)\b|publicdomain/zero": "CC0-1.0",
    r"publicdomain/mark|\bpdm\b|public domain mark": "CC-PDM-1.0",
    r"no[ -]known[ -](copyright[ -])?restrictions|^no restrictions$|flickr\.com/commons/usage": (
        "LicenseRef-No-Known-Restrictions"
    ),
    r"(united states|\bu\.?s\.?)[ -]government[ -]work|usa\.gov/(copyright|government-works)": (
        "LicenseRef-US-Government-Work"
    ),
    r"^(licenseref-)?public[ -]?domain\b|^pd(-|$)|/licenses/publicdomain": (
        "LicenseRef-Public-Domain"
    ),
}
_CREATIVE_COMMONS = re.compile(
    # "by" alone may begin a credit line, such as "by the museum".
    r"(\bcc[ -]*|commons[ -]+|/licenses/)(by|attribution)\b|^attribution\b"
    r"|^by([ -]+(nc|nd|sa))*[ -]*(\d\.\d)?$"
)
_ELEMENTS = {
    "NC": r"\bnc\b|non[ -]?commercial",
    "ND": r"\bnd\b|no[ -]?deriv",
    "SA": r"\bsa\b|share[ -]?alike",
}
_ADDRESS_OF_ID = re.compile(
    r"^https?://(?:www\.)?(?:spdx|opensource)\.org/licenses?/([\w.+-]+?)(?:\.html|/)?$"
)
_OTHER_OPEN = re.compile(r"MIT|Apache-|BSD-|Unlicense|A?GPL-|LGPL-|GFDL-|LAL-|OGL-|CDLA-|PDDL-")


@dataclass(frozen=True)
class Terms:
    """What a licence grants. A licence that we do not know grants nothing."""

    share: bool = False
    adapt: bool = False
    commercial: bool = False


@lru_cache(maxsize=1024)
def read_licence(text: str | None) -> str:
    """The SPDX id for a licence as people write it; a `LicenseRef-` where SPDX has none."""
    stated = (text or "").strip()
    lowered = _plain(stated)
    if lowered in _UNSTATED:
        return UNKNOWN_LICENCE
    if spdx := _spdx(_ADDRESS_OF_ID.sub(r"\1", stated)):
        return spdx
    for pattern, licence in _PUBLIC_DOMAIN.items():
        if re.search(pattern, lowered):
            return licence
    if _CREATIVE_COMMONS.search(lowered):
        elements = [name for name, pattern in _ELEMENTS.items() if re.search(pattern, lowered)]
        name = "-".join(["CC-BY", *elements])
        version = re.search(r"(?<![\d.])([1-4])(\.[015])?(?![\d.])", lowered)
        number = version and version[1] + (version[2] or ".0")
        port = re.search(r"\d\.\d[/ -]([a-z]{2,3})(/|$)", lowered)
        ported = port and _spdx(f"{name}-{number}-{port[1]}")
        return ported or (number and _spdx(f"{name}-{number}")) or f"LicenseRef-{name}"
    dashed = re.sub(r"[^A-Za-z0-9.]+", "-", stated).strip("-")[:60]
    bare = re.sub(r"(?i)^the-|-(licen[cs]e|version)\b", "", dashed)
    return _spdx(bare) or f"LicenseRef-{dashed or 'Unrecognised'}"


def _plain(text: str) -> str:
    """Lower case, with one kind of dash and space, and a version set off from its name."""
    lowered = re.sub(r"[_\u2010-\u2015]", "-", " ".join(text.lower().split()))
    return re.sub(r"(by|nc|nd|sa)(?=\d)", r"\1-", lowered)


def _spdx(text: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z0-9.+-]+", text):
        return None
    try:
        return canonicalize_license_expression(text)
    except InvalidLicenseExpression:
        return None


def read_licence_option(text: str) -> str:
    """Like `read_licence`, but a typing error is refused rather than kept as a custom licence."""
    licence = read_licence(text)
    if licence == UNKNOWN_LICENCE or terms(licence).share or _spdx(text.strip()):
        return licence
    raise ValueError(
        f"'{text}' is not a licence that ccd knows. Give an SPDX id such as CC-BY-4.0, "
        "or LicenseRef-NAME for your own terms"
    )


@lru_cache(maxsize=1024)
def terms(licence: str) -> Terms:
    if licence.removeprefix("LicenseRef-").startswith("CC-BY"):
        parts = licence.split("-")
        return Terms(share=True, adapt="ND" not in parts, commercial="NC" not in parts)
    if licence in {*_PUBLIC_DOMAIN.values(), "CC-PDDC"} or _OTHER_OPEN.match(licence):
        return Terms(share=True, adapt=True, commercial=True)
    return Terms()


def may_edit(licence: str) -> bool:
    return licence == UNKNOWN_LICENCE or terms(licence).adapt


def allowed_by(policy: Policy, licence: str) -> bool:
    granted = terms(licence)
    return granted.share and (granted.commercial or policy == "non-commercial")


def licence_url(licence: str) -> str | None:
    if found := re.fullmatch(r"CC-(BY[A-Z-]*)-(\d\.\d)(?:-([A-Z]+))?", licence):
        port = f"{found[3].lower()}/" if found[3] else ""
        return f"https://creativecommons.org/licenses/{found[1].lower()}/{found[2]}/{port}"
    if licence == UNKNOWN_LICENCE or licence.startswith("LicenseRef-"):
        return None
    return f"https://spdx.org/licenses/{licence}.html"
