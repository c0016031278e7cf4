import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, and cannot reach the user's store or Prefect server."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PREFECT_") or name == "SIGENGINE_STORE"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SIGENGINE_TEST_DATA", "absent")).resolve()
    if not (folder / "cohorts").is_dir():
        pytest.skip("SIGENGINE_TEST_DATA does not name the folder of public cohorts")
    return folder


@pytest.fixture
def cli(capfd):
    """Run the command line in this process: (exit status, stdout, stderr)."""
    from sigengine.flows.cli import main

    def run(*words):
        capfd.readouterr()
        status = main([str(word) for word in words])
        return status, *capfd.readouterr()

    return run
