"""The commands that cut, check and compare releases, and pass them on."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ccd.cli.console import command, print_json, progress, say, say_next
from ccd.cli.options import JsonOption, ReleaseArgument, WorkspaceArgument, argument, flag, option
from ccd.core.files import CONFIG_FILE
from ccd.core.releases import PACKED
from ccd.maintenance.check import verify_folder
from ccd.operations import release_now
from ccd.recipes import export_release, of_release
from ccd.release.diff import Diff
from ccd.release.export.selection import Part
from ccd.release.restore import restore_release

_MOST_FAULTS = _MOST_GROUPS = 50
_OutOption = Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")]


def release(workspace: WorkspaceArgument) -> None:
    path, is_new = release_now(workspace, progress)
    say(f"Release: {path}" if is_new else f"Nothing has changed since {path}")
    say(f"Report: {path / 'report.html'}")
    say_next(f"check it with {command('verify', path)}.")


def verify(path: Path = argument("RELEASE|DIR", "A release's folder, or a workspace's.")) -> None:
    faults = verify_folder(path, progress)
    parts = "checksums, images, captions and licences"
    advice = f"load it as {path / 'README.md'} shows, or share it with `ccd publish`."
    remedy = "get a fresh copy of the release, and do not publish this one."
    if (path / CONFIG_FILE).is_file():
        parts = "ledger, images and releases"
        advice = f"keep a copy with {command('backup', path, 'TARGET')}."
        remedy = (
            f"restore these from a backup. Without one, {command('build', path)} makes blobs "
            f"again where it can, and {command('recover', path)} goes on without the ledger, or "
            "without a release that you have moved away."
        )
    if faults:
        for fault in faults[:_MOST_FAULTS]:
            say(fault, "red")
        say(f"{path} has {len(faults)} fault(s).")
        say_next(remedy)
        raise typer.Exit(1)
    say(f"{path} is sound: its {parts} all hold.", "green")
    say_next(advice)


def diff(
    old: Annotated[Path, argument("RELEASE", "The earlier release's folder.")],
    new: Annotated[Path, argument("RELEASE", "The later release's folder.")],
    as_json: JsonOption = False,
) -> None:
    found = of_release(new).cut.diff.between(old, new)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        _show_diff(found)
    say_next(f"open {new / 'report.html'} to see the groups as they are now.", aside=as_json)


def _show_diff(found: Diff) -> None:
    kinds = {"added": found.added, "removed": found.removed, "changed": found.changed}
    counts = ", ".join(f"{len(groups)} {kind}" for kind, groups in kinds.items())
    say(f"{found.unit} from {found.old} to {found.new}: {counts}, {found.unchanged} unchanged.")
    for kind, groups in kinds.items():
        for group in groups[:_MOST_GROUPS]:
            say(f"{kind} {group.id} ({group.source_image})")
            for cause in group.why if kind != "added" else ():
                say(f"  {cause.image}: {cause.reason} ({found.explain(cause.reason)})")
        if len(groups) > _MOST_GROUPS:
            say(f"{len(groups) - _MOST_GROUPS} more were {kind}; --json lists them all.")
    if found.setup:
        say(f"The builds differ in: {', '.join(found.setup)}.")


def export(
    release: ReleaseArgument,
    out: _OutOption,
    format: str | None = option(
        "NAME", "ccd, parquet, mteb, clip-benchmark, coco, triplets or module:attribute."
    ),
    licence: str | None = option("commercial", "Keep only images that may be used commercially."),
    split: list[str] = option("NAME", "Take this split. Repeat for more.", []),
    aspect: list[str] = option("ID", "Take twins of this aspect or dimension. Repeatable.", []),
    without_corpus_images: bool = flag(
        "--without-corpus-images",
        "Write the release less the corpus's photos, which `ccd restore` puts back.",
    ),
) -> None:
    part = Part(tuple(split), tuple(aspect), licence)
    done = export_release(release, format, out, part, progress, sealed=without_corpus_images)
    say(f"Wrote {done.contents} to {out}")
    if licence:
        say(f"Left out {done.left_out}.")
    for note in done.notes:
        say(note, "yellow")
    if format:
        say_next(f"load it as {out / 'README.md'} shows.")
    else:
        say_next(f"try {command('restore', out, '--images', 'PHOTOS', '--out', 'DIR')}.")


def restore(
    export: Annotated[Path, argument("EXPORT", "What --without-corpus-images wrote.")],
    images: Annotated[Path, option("DIR", "Your copy of the corpus's photos.", ...)],
    out: _OutOption,
) -> None:
    done = restore_release(export, images.expanduser(), out, progress)
    if done.encoded_otherwise:
        say(f"Restored {done.photos} photos. The release is in {out}")
        say(
            f"{done.encoded_otherwise} are the right files, but are encoded here to other bytes "
            "than the builder's, as with another version of Pillow. Their checksums were renewed, "
            "and scores can differ slightly.",
            "yellow",
        )
    else:
        say(f"Restored {done.photos} photos. Every file in {out} has its original checksum.")
    say_next(f"check it with {command('verify', out)}.")


def publish(
    release: Path = argument("RELEASE", "A release, or its export without corpus images."),
    repository: str = argument("OWNER/NAME", "Made if need be."),
    public: bool = flag("--public", "Let anyone read it."),
    any_licence: bool = flag("--any-licence", "Also upload images that no known licence lets you."),
    remove_retracted: bool = flag(
        "--remove-retracted", "Delete the earlier tags that serve a retracted image."
    ),
) -> None:
    # It imports huggingface_hub, which the other commands do without.
    from ccd.release.publish import Repository, publish_release, publish_without_corpus

    to = Repository(repository, progress, public, any_licence)
    if (release / PACKED).is_file():
        done = publish_without_corpus(release, to)
    elif faults := (recipe := of_release(release)).verify(release, progress):
        say(f"Nothing was uploaded: {release} has {len(faults)} fault(s). {faults[0]}", "red")
        say_next(f"{command('verify', release)} lists them.")
        raise typer.Exit(1)
    else:
        done = publish_release(release, recipe.loaders(release), to)
    say(f"Sent {done.sent} of {done.files} files; the Hub had the rest.")
    say(f"{to.url} is {'public' if public else 'private'}, and has the tag {done.tag}.")
    if tags := ", ".join(done.tainted):
        say(f"These earlier tags still serve an image that was retracted: {tags}.", "yellow")
        question = "Delete those tags and the retracted images, for good?"
        if not (remove_retracted or (sys.stdin.isatty() and typer.confirm(question))):
            return say_next("to delete them for good, run this again with --remove-retracted.")
        to.purge(done)
        say(f"Deleted {tags}, and the retracted images.")
    say_next("open that address, and read the card.")
