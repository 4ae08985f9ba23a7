import pytest

from service.errors import StartupError
from service.keys import load_keyring
from service.settings import Settings


def test_a_generated_key_is_the_same_at_the_next_start(tmp_path):
    settings = Settings(host="0.0.0.0", data_dir=tmp_path, api_keys=None)
    load_keyring(settings)
    key = (tmp_path / "api-key").read_bytes().strip()
    assert load_keyring(settings).tenant(key) == "default"


def test_an_emptied_key_file_does_not_open_the_service(tmp_path):
    (tmp_path / "api-key").touch()
    with pytest.raises(StartupError, match="is empty"):
        load_keyring(Settings(host="::", data_dir=tmp_path, api_keys=None))


@pytest.mark.parametrize("keys", ["hunter2", "ann:", ":hunter2", "ann:hunter2,", "ann:hunter2,bob:hunter2"])
def test_malformed_keys_stop_the_start_without_being_shown(keys):
    with pytest.raises(StartupError, match="REGFIT_API_KEYS") as raised:
        load_keyring(Settings(api_keys=keys))
    assert "hunter2" not in str(raised.value)
