import pytest

from tests.support.deployment import Deployment


@pytest.fixture
def deployment(kafka, tmp_path):
    """Yield a deployment whose topics exist and whose workers have not been started."""
    with Deployment(kafka, tmp_path, unknown_tenant_grace=1).create_topics() as deployment:
        yield deployment
