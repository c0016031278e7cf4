"""The package as users install it, in fresh environments outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, cohort, run, simulate
from uv import find_uv_bin

pytestmark = pytest.mark.installs


def call(*words):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment_with(*requirements):
    call(find_uv_bin(), "export", "--project", ROOT, "--frozen", "--no-hashes", "--no-emit-project", "-o", "locked.txt")
    call(find_uv_bin(), "venv", "--seed", "--python", sys.executable, "env")
    call(find_uv_bin(), "pip", "install", "--python", "env", "--constraint", "locked.txt", *requirements)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_demo(source):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "demo", "sigengine-store")
    shutil.copytree(ROOT, "source", symlinks=True, ignore=ignored)
    if source == "wheel":
        call(find_uv_bin(), "build", "source", "--out-dir", "dist")
        (wheel,) = Path("dist").glob("*.whl")
        modules = {
            str(Path(folder, name).relative_to(ROOT))
            for folder, _, names in os.walk(ROOT / "sigengine", followlinks=True)
            for name in names
            if name.endswith(".py")
        }
        assert {name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".py")} == modules
        environment_with(wheel)
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "test"],
        ):
            call("git", "-C", "source", *words)
        environment_with("--requirement", ROOT / "pyproject.toml")
        call("env/bin/pip", "install", f"git+{Path('source').resolve().as_uri()}")
    shutil.rmtree("source")
    Path("flows").mkdir()
    Path("flows/__init__.py").write_text("raise SystemExit('a folder of the user was imported')")
    call("env/bin/sigengine", "init", "panel", "demo")
    summary = call("env/bin/python", "-m", "sigengine", "run", "demo/study.toml")
    assert "panel (panel): signal found" in summary
    assert Path(summary.split("Report: ")[1].strip()).is_file()


def test_plain_xarray_opens_a_result_without_sigengine():
    result = run({"main": cohort(*simulate())}, {"m": {"kind": "panel"}})
    environment_with("xarray", "zarr")
    code = f"""
import importlib.util, xarray
assert importlib.util.find_spec("sigengine") is None
tree = xarray.open_datatree({result.path!r}, engine="zarr").load()
table = xarray.open_zarr({result.path + "/performance"!r}).to_dataframe()
print(len(tree.children), table["metric"][0], table["value"][0])
"""
    expected = f"{len(result.tables)} youden {result.table('performance')['value'][0]}\n"
    assert call("env/bin/python", "-W", "error", "-c", code) == expected
