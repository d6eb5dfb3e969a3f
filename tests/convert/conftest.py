import os

import pytest

from tests.databases import Database, Runtime, in_memory, postgres_programs, postgres_server

DIALECTS = ["duckdb", "sqlite", "postgres"]


@pytest.fixture(scope="session")
def postgres():
    programs = postgres_programs()
    if programs is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs PostgreSQL's server: apt-get install postgresql")
    with postgres_server(programs) as connection:
        yield Database("postgres", connection)


def _opened(request):
    if request.param == "postgres":
        database = request.getfixturevalue("postgres")
        yield database
        database.run("RESET ALL")
    else:
        database = in_memory(request.param)
        yield database
        database.connection.close()


@pytest.fixture(params=DIALECTS)
def database(request):
    yield from _opened(request)


@pytest.fixture(params=[*DIALECTS, "onnx"])
def engine(request, tmp_path):
    """A database, or ONNX Runtime."""
    if request.param == "onnx":
        yield Runtime(tmp_path)
    else:
        yield from _opened(request)
