"""The places where a module runs. One browser serves all tests."""

import pytest
from web_support import Engine, Node, open_browser


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.getbasetemp()) as opened:
        yield opened


@pytest.fixture
def node(tmp_path):
    return Engine(Node(), tmp_path)


@pytest.fixture
def chromium(browser, tmp_path):
    return Engine(browser, tmp_path)


@pytest.fixture
def webgpu(browser, tmp_path):
    return Engine(browser, tmp_path, ("--device", "webgpu"))


@pytest.fixture(params=["node", "chromium", "webgpu"])
def engine(request):
    return request.getfixturevalue(request.param)
