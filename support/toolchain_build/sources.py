"""Where the source archives come from: a Debian mirror, whose signatures apt checks, or a user's folder."""

from __future__ import annotations

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

from spulab.support.errors import Location, SpuError
from spulab.support.toolchain_build.shell import Shell

# GCC 9 is the last release with the SPU, and Debian 11 the last suite with GCC 9.
PACKAGES = {"binutils-source": "bookworm", "gcc-9-source": "bullseye", "newlib-source": "bookworm"}
GCC_PATCH = "gcc-gfdl-build.diff"
ARCHIVES = {
    "binutils": "binutils-2.40.tar.xz",
    "gcc": "gcc-9.3.0-dfsg.tar.xz",
    "newlib": "newlib-3.3.0.tar.xz",
}
_SHA256 = {
    ARCHIVES["binutils"]: "797fbf86910eec8dec1e2815ab3e92b98b9cd8c9ab1a57b216cc97dd90b4df9f",
    ARCHIVES["gcc"]: "e516eeef08ba5935d6323068b71e1d61c3a8d6680a95cb44d6ee78b45eab5024",
    ARCHIVES["newlib"]: "c6f3a88b9d93420904241b231ca8647303be3bfb3cfef6adc8d1ea9207291033",
    GCC_PATCH: "a4af7520a7bf57f8773795b46bd018b39b1a8f49a3ede10131d1b9b47454963c",
}
OTHER_WAYS = (
    "note: GCC 9 comes from Debian 11, whose support has ended, so mirrors are dropping it",
    "note: --mirror URL names another Debian mirror, such as Debian's archive of old releases",
    "note: --sources DIR names a folder with these packages, and works on any Linux: "
    "binutils-source 2.40-2, gcc-9-source 9.3.0-22 and newlib-source 3.3.0-1.3+deb12u1",
)


def download(shell: Shell, work: Path, mirror: str | None, archives: Path) -> None:
    if mirror is not None and not re.fullmatch(r"[a-z]+:[!-~]+", mirror):
        raise SpuError(f"a mirror is a URL, unlike '{mirror}'")
    mirrors = [url for url in (mirror, _machines_mirror()) if url]
    if not mirrors or not shutil.which("apt-get"):
        raise SpuError("this machine has no apt with a Debian mirror to download from", notes=OTHER_WAYS)
    apt = work / "apt"
    shutil.rmtree(apt, ignore_errors=True)
    for folder in ("lists/partial", "cache/archives/partial"):
        (apt / folder).mkdir(parents=True)
    lines = (f"deb {url} {suite} main\n" for url in mirrors for suite in set(PACKAGES.values()))
    (apt / "sources.list").write_text("".join(lines))
    # Private lists: the machine's own apt state stays as it is, and root is not needed.
    private = (
        f"-oDir::Etc::sourcelist={apt / 'sources.list'}",
        "-oDir::Etc::sourceparts=-",
        f"-oDir::State::lists={apt / 'lists'}",
        f"-oDir::Cache={apt / 'cache'}",
        "-oAcquire::Languages=none",
        "-oAcquire::Retries=3",
    )
    said: tuple[str, ...] = ()
    try:
        shell.run(apt, "apt-get", *private, "update")
    except SpuError as error:
        said = error.notes  # One mirror may lack a suite that the other has.
    try:
        shell.run(apt, "apt-get", *private, "download", *PACKAGES)
    except SpuError as error:
        raise SpuError("cannot download the sources", notes=(*said, *error.notes, *OTHER_WAYS)) from None
    _gather(shell, apt, work, archives)


def take_from(shell: Shell, folder: Path, work: Path, archives: Path) -> None:
    """The folder has Debian's three packages, or the four files that the build takes from them."""
    _gather(shell, folder.absolute(), work, archives)
    for name, expected in _SHA256.items():
        with (archives / name).open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != expected:
            cause = f"its {name} has the SHA-256 {found}, and must have {expected}"
            raise SpuError(cause, Location(str(folder)), OTHER_WAYS[-1:])


def _gather(shell: Shell, folder: Path, work: Path, archives: Path) -> None:
    unpacked = work / "packages"
    for made in (unpacked, archives):
        shutil.rmtree(made, ignore_errors=True)
        made.mkdir(parents=True)
    for package in (found for name in PACKAGES for found in folder.glob(f"{name}_*.deb")):
        shell.run(unpacked, "ar", "x", package, "data.tar.xz")
        shell.run(unpacked, "tar", "xf", "data.tar.xz", "--no-same-owner")
    for name in _SHA256:
        places = [place for place in (folder / name, *unpacked.rglob(name)) if place.is_file()]
        if not places:
            raise SpuError(
                f"it has no {name}, nor a package with that", Location(str(folder)), OTHER_WAYS[-1:]
            )
        shutil.copyfile(places[0], archives / name)
    shutil.rmtree(unpacked)


def _machines_mirror() -> str | None:
    """The Debian archive that this machine's apt uses."""
    if not shutil.which("apt-get"):
        return None
    targets = subprocess.run(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"],
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    release = dict(re.findall(r'^(\w+)="?([^"\n]*)', Path("/etc/os-release").read_text(), re.MULTILINE))
    for line in targets.splitlines():
        mirror, _, suite = line.partition(" ")
        if release.get("ID") == "debian" and suite in (release.get("VERSION_CODENAME"), "stable"):
            return mirror
    return None
