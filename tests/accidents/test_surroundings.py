"""Network file systems, read-only folders, second disks, proxies, and a killed export."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from ccd.core.backend_settings import DownloadSettings
from ccd.core.errors import Rejection
from ccd.corpus.download.downloader import Downloader
from ccd.images.codec import encode_png
from tests.support.loopback import Response, Service
from tests.support.photos import photo, write_rows
from tests.support.projects import REPOSITORY, Project, ccd_command, run_ccd

pytestmark = pytest.mark.slow


@pytest.fixture
def mount(monkeypatch, tmp_path):
    """Has the system say that the test's folder is on this kind of file system."""

    def mount(kind, options):
        entry = SimpleNamespace(mountpoint=str(tmp_path), fstype=kind, opts=options)
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: [*real, entry])

    real = psutil.disk_partitions(all=True)
    return mount


def test_on_a_shared_file_system_the_ledger_has_no_log_in_shared_memory(nightly, mount, tmp_path):
    nightly.grow()
    mount("nfs4", "rw,vers=4.2,local_lock=none")

    nightly.assert_goes_on()

    with nightly.project.workspace.writing() as ledger, ledger.db.transaction():
        ledger.db.set_meta("limit", None)
        assert (nightly.run("status").code, nightly.run("backup", tmp_path / "copy").code) == (0, 0)
        assert ledger.db.value("PRAGMA journal_mode") == "delete"
        assert not list(nightly.root.glob("*-shm"))


def test_a_mount_whose_locks_stay_on_one_host_is_refused(twins, mount, monkeypatch):
    twins.grow()
    for kind, options in [("nfs", "rw,nolock"), ("lustre", "rw,localflock"), ("fuse.sshfs", "rw")]:
        mount(kind, options)
        twins.assert_stops(f"is on {kind}", "CCD_SINGLE_HOST=1")
        assert twins.run("status").code == 2

    monkeypatch.setenv("CCD_SINGLE_HOST", "1")
    twins.assert_goes_on()


def test_a_ledger_that_its_own_host_has_open_is_not_opened_through_an_export(twins, mount):
    with twins.project.workspace.writing():
        mount("nfs4", "rw")
        refused = twins.run("status")

    assert (refused.code, "Run this command on that host" in refused.err) == (2, True)


def test_a_read_only_workspace_can_be_read_and_says_why_it_cannot_be_built(tmp_path):
    root = shutil.copytree(REPOSITORY / "tests/fixtures/format-1", tmp_path / "w")
    subprocess.run(["chmod", "-R", "a-w", root], check=True)
    # Root writes anywhere, unless it gives that up.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)

    def run(*words):
        command = [*as_a_user, *ccd_command(*words)]
        return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)

    built, copied = run("build", root), run("backup", root, tmp_path / "copy")

    assert (built.returncode, f"{root} is read-only" in built.stderr) == (2, True)
    assert (copied.returncode, "4 twins" in run("status", root).stdout) == (0, True), copied.stderr


def test_releases_can_lie_on_another_disk(nightly):
    nightly.grow()
    releases = nightly.project.workspace.releases
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        assert os.stat(disk).st_dev != releases.stat().st_dev
        there = Path(shutil.move(releases, disk))
        releases.symlink_to(there)
        there.rename(unmounted := there.with_name("unmounted"))
        nightly.assert_stops(f"{there}, which is missing")
        unmounted.rename(there)

        nightly.assert_goes_on()

        assert sorted(os.listdir(there)) == ["1.0.0", "1.1.0"]


class Proxy(Service):
    """It answers for every host itself."""

    def answer(self, request):
        return Response(encode_png(photo(len(request.path))))


def test_downloads_use_a_proxy_only_by_the_setting_and_never_for_loopback(
    tmp_path, script, cli, monkeypatch
):
    with Proxy() as proxy, Proxy() as local:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "")
        urls = ["http://photos.invalid/far.png", f"{local.url}/near.png"]
        corpus = write_rows(tmp_path / "corpus", [{"url": u, "caption": "A thing."} for u in urls])
        download = {"proxy": "environment", "allow_private_addresses": True}
        project = Project(tmp_path / "w", corpus, download=download)

        built = cli("build", project.root)

        assert (built.code, "2 anchors, 4 twins" in built.out) == (0, True), built.err
        assert [r.headers["host"] for r in proxy.requests] == ["photos.invalid"]
        guarded = Downloader(DownloadSettings(proxy=proxy.url), lambda host: ["127.0.0.1"])
        with pytest.raises(Rejection, match="private address"):
            guarded.get(urls[0])


KILLED_FORMAT = """
import os, signal

def write(release, folder):
    (folder / "dataset.jsonl").write_text("the first half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("exists", [False, True])
def test_a_killed_export_leaves_nothing_to_take_for_whole(twins, tmp_path, cli, exists):
    (tmp_path / "killed.py").write_text(KILLED_FORMAT)
    out = tmp_path / "exports" / "out"
    (out if exists else out.parent).mkdir(parents=True)
    options = ("export", twins.newest(), "--out", out, "--format")
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}

    killed = run_ccd(*options, "killed:write", cwd=tmp_path, env=environment)

    assert killed.returncode == -signal.SIGKILL
    assert not [path for path in out.glob("*") if not path.name.startswith(".")]
    assert cli(*options, "ccd").code == 0
    assert not list(out.parent.rglob(".*"))


def test_a_warning_that_holds_for_a_thousand_rows_is_summed_up(project, tmp_path, cli):
    listing = tmp_path / "corpus" / "metadata.jsonl"
    listing.write_text(listing.read_text() + '{"file_name": "", "captions": ["A dog."]}\n' * 900)

    for said in (cli("inspect", listing), cli("build", project.root, "--until", "ingest")):
        assert (said.err.count("names no image"), "897 more like this" in said.err) == (3, True)
