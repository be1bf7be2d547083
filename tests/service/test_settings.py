import pytest

from lodserve import InputError
from lodserve.service.settings import read_settings


def test_the_environment_sets_options_and_arguments_win(monkeypatch):
    monkeypatch.setenv("LODSERVE_MAX_BODY_BYTES", "2MiB")
    monkeypatch.setenv("LODSERVE_MODELS", "a=one b=two")
    monkeypatch.setenv("LODSERVE_PORT", "1")
    settings = read_settings(port="2")
    assert (settings.max_body_bytes, settings.port) == (2**21, 2)
    assert settings.models == ["a=one", "b=two"]


def test_writes_beyond_loopback_need_a_key():
    with pytest.raises(InputError, match="set LODSERVE_API_KEY"):
        read_settings(host="0.0.0.0", allow_writes=True)
    assert read_settings(host="0.0.0.0", allow_writes=True, api_key="k").allow_writes
    assert read_settings(host="localhost", allow_writes=True).allow_writes


def test_a_blank_key_is_a_mistake():
    with pytest.raises(InputError, match="LODSERVE_API_KEY"):
        read_settings(api_key=" ")
