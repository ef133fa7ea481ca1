import pytest

from tests.support.http_server import HttpServerFixture
from topicstream.scorer.classifier import Classifier


@pytest.fixture(scope="session")
def classifiers(tiny_model, tiny_pair_model):
    return {"fast": Classifier(str(tiny_model), "cpu"), "pair": Classifier(str(tiny_pair_model), "cpu")}


@pytest.fixture
def start_server(classifiers):
    """Provide a function that starts a server with the given settings. The servers stop at teardown."""
    servers = []

    def start_with_settings(**settings):
        servers.append(HttpServerFixture(dict(classifiers), **settings))
        return servers[-1]

    yield start_with_settings
    for server in servers:
        server.stop()


@pytest.fixture
def server(start_server):
    return start_server()
