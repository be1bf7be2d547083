import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(params=["numpy", "cpu"])
def backend(request):
    return request.param
