from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

import devemu

pytest_plugins = ["pytester"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def engine(_devemu_engine):
    return _devemu_engine


@pytest.fixture
def boot(engine):
    """Makes devices of the test's own, and closes them after it."""
    with ExitStack() as stack:
        yield lambda *args, **keywords: stack.enter_context(closing(devemu.Device(*args, engine=engine, **keywords)))
