"""What a user installs works outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile

import pytest

import sselog
from support import ROOT, program

PIP = [
    sys.executable,
    "-m",
    "pip",
    "install",
    "--quiet",
    "--no-compile",
    "--no-deps",
    "--no-build-isolation",
    "--no-index",
]


def from_wheel(folder):
    """Through the source distribution, as build front ends do."""
    build = [sys.executable, "-m", "hatchling", "build", "-d", folder, "-t"]
    subprocess.run([*build, "sdist"], cwd=ROOT, check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder / "source", filter="data")
    subprocess.run([*build, "wheel"], cwd=next((folder / "source").iterdir()), check=True)
    return next(folder.glob("*.whl"))


def from_git(folder):
    program("git")
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
@pytest.mark.slow
def test_it_installs_and_runs(tmp_path, source):
    site = tmp_path / "site"
    subprocess.run([*PIP, "--target", site, source(tmp_path)], check=True)
    assert sorted(path.name.split("-")[0] for path in site.iterdir()) == ["bin", "sselog", "sselog"]
    assert (site / "sselog/py.typed").exists()
    assert not (site / "sselog/processors").is_symlink()
    script = """
        python -c "import sselog.processors as p; assert '/site/' in p.__file__"
        printf 'data: 1\\n\\n' | sselog record --log log.jsonl --prompt Hi
        sselog verify --log log.jsonl && sselog report --log log.jsonl
    """
    path = os.pathsep.join([str(site / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PYTHONPATH": str(site), "PATH": path}
    subprocess.run([shutil.which("sh"), "-ec", script], env=environment, check=True)


def test_every_public_name_loads():
    assert [getattr(sselog, name).__name__ for name in sselog.__all__] == sselog.__all__
