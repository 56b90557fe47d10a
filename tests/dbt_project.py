"""A real dbt project that installs the package. dbt has an environment of its own, since it pins many libraries."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "sql" / "dbt"


def find_dbt():
    program = shutil.which(os.environ.get("FOURFOLD_DBT") or "dbt")
    if program is None:
        pytest.skip("dbt is neither on PATH nor at FOURFOLD_DBT")
    return program


@dataclass
class Project:
    """`output` is a target in profiles.yml. JSON is YAML too."""

    folder: Path
    output: dict

    def write(self, files):
        settings = {"name": "shop", "profile": "shop", "flags": {"send_anonymous_usage_stats": False}}
        files = {
            "dbt_project.yml": settings,
            "profiles.yml": {"shop": {"target": "dev", "outputs": {"dev": self.output}}},
            **files,
        }
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")

    def copy_package(self):
        """As `dbt deps` would, without starting dbt."""
        shutil.copytree(PACKAGE, self.folder / "dbt_packages" / "fourfold")

    def run(self, *arguments):
        environment = os.environ | {"DO_NOT_TRACK": "1", "PYTHONPATH": ""}
        command = [find_dbt(), *arguments, "--no-version-check", "--no-use-colors", "--log-level-file", "none"]
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)

    def read_results(self):
        """What the last command did with each model and test, by its name."""
        results = json.loads((self.folder / "target" / "run_results.json").read_text("utf-8"))["results"]
        return {result["unique_id"].split(".")[2]: result for result in results}
