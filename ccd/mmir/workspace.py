"""A workspace of the mmir recipe."""

from typing import TYPE_CHECKING, Any

from ccd.pipeline.errors import InputError
from ccd.pipeline.workspace import Workspace

if TYPE_CHECKING:
    from ccd.mmir.settings import MmirSettings


class MmirWorkspace(Workspace):
    def settings(self) -> "MmirSettings":
        from ccd.pipeline.text_files import read_toml

        return checked_settings(read_toml(self.config), str(self.config))


def checked_settings(values: dict[str, Any], origin: str) -> "MmirSettings":
    from ccd.mmir.settings import FOR_TWINS, MmirSettings
    from ccd.pipeline.config import parse_settings

    for table, keys in FOR_TWINS.items():
        given = values.get(table)
        if given and keys is True:
            raise InputError(f"{origin}: `{table}` is for twins, and mmir makes none. Remove it.")
        for key in sorted(keys & given.keys()) if given and isinstance(given, dict) else ():
            if values[table][key] is not None:
                raise InputError(f"{origin}: `{table}.{key}` is for twins only. Remove it.")
    return parse_settings(MmirSettings, values, origin)
