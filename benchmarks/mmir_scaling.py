"""Compares `ccd build` for mmir with one of ten times as many photos, with an instant model.

python -m benchmarks.mmir_scaling [SMALL LARGE]

Each photo has two captions. Every ten photos share an entity, and two are its candidates.
"""

import tempfile
from pathlib import Path

from benchmarks.processes import Run
from benchmarks.scaling import build_twice, compare_sizes, parser_of_sizes
from benchmarks.workloads import generated
from tests.support.photos import write_rows
from tests.support.projects import Project


def project_in(folder: Path) -> Project:
    tables = {
        "screen": {"min_side": 32},
        "entities": {"paths": [str(folder / "entities.csv")]},
        "queries": {"checker": "siglip"},
    }
    return Project(folder / "workspace", folder / "corpus", base={"recipe": "mmir"}, **tables)


def measure(photos: int) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows, table = Path(scratch), [], ["entity,image"]
        (folder / "corpus").mkdir()
        for number, data in enumerate(generated(photos)):
            (folder / "corpus" / f"{number}.jpg").write_bytes(data)
            name = f"Thing {number // 10}"
            captions = [f"{name} on a wooden table.", f"{name} beside Thing {number // 20}."]
            rows.append({"file_name": f"{number}.jpg", "captions": captions, "licence": "CC0-1.0"})
            table += [f"{name},{number}.jpg"] * (number % 10 < 2)
        write_rows(folder / "corpus", rows)
        (folder / "entities.csv").write_text("\n".join(table))
        return build_twice(project_in(folder).root, "queries")


if __name__ == "__main__":
    compare_sizes(measure, parser_of_sizes(__doc__).parse_args().sizes)
