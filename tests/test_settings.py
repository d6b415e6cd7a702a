import pytest

from recsys import Settings
from recsys.errors import BadSettings
from tests.sites import recsys


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    (tmp_path / "recsys.toml").write_text(
        "top_n = 1\n[lfm]\nfactors = 1\nweight = 1\npenalty = 1\n[lfm-sgd]\nepochs = 1"
    )
    monkeypatch.setenv("RECSYS_LFM__WEIGHT", "2")
    monkeypatch.setenv("RECSYS_LFM__PENALTY", "2")
    monkeypatch.setenv("RECSYS_MODELS", "lfm, lfm-sgd")
    settings = Settings(**{"lfm.penalty": "3"})
    assert (settings.lfm.factors, settings.lfm.weight, settings.lfm.penalty) == (1, 2, 3)
    assert (settings.top_n, settings.lfm_sgd.epochs, settings.models) == (1, 1, ("lfm", "lfm-sgd"))


@pytest.mark.parametrize(
    "setting, message",
    [
        ("lfm.factor=3", 'Did you mean "lfm.factors"'),
        ("lmf.factors=3", 'Did you mean "lfm.factors"'),
        ("topn=3", 'Did you mean "top_n"'),
        ("top_n=0", "Setting top_n is '0'"),
        ("lfm.penalty=nan", "Setting lfm.penalty"),
        ("source=postgresql://me:secret@host/db", "Setting source"),
        ("top_n", "KEY=VALUE"),
        ("db=mysql://me:secret@host/db", "postgresql://"),
        ("db=postgresql://me:a@secret@host/db", "%40"),
    ],
)
def test_a_bad_setting_is_one_line_that_names_the_fix(setting, message):
    (line,) = recsys("train", "--set", setting, code=78).stderr.splitlines()
    assert message in line and "secret" not in line


def test_a_misspelt_variable_is_refused_and_someone_elses_is_not(monkeypatch):
    monkeypatch.setenv("RECSYS_SERVICE_HOST", "10.0.0.1")
    assert "password" not in repr(Settings(db="postgresql://me:password@host/db"))
    monkeypatch.setenv("RECSYS_LFM_FACTORS", "8")
    with pytest.raises(BadSettings, match="RECSYS_LFM__FACTORS"):
        Settings()


def test_a_named_file_must_exist_and_be_toml(tmp_path):
    assert "other.toml" in recsys("status", "--config", "other.toml", code=66).stderr
    (tmp_path / "other.toml").write_text("top_n = ")
    assert "not valid TOML" in recsys("status", "--config", "other.toml", code=78).stderr
