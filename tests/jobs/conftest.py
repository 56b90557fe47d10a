import pytest

from tests.jobs.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
