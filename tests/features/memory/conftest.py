from tests.support.home_tools import prepare, run, runtime  # noqa: F401
