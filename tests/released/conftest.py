"""version1.tar.xz holds files as release 0.1.0 wrote them, on simulated data. It is never regenerated."""

import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path):
    """Unpack one of the archive's folders, and return it."""

    def unpack(name):
        with tarfile.open(Path(__file__).with_name("version1.tar.xz")) as archive:
            members = [member for member in archive if member.name.split("/")[0] == name]
            archive.extractall(tmp_path, members, filter="data")
        return tmp_path / name

    return unpack
