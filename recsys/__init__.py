"""A batch recommender that lives in your own database. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recsys.dataset.interactions import Interactions as Interactions
    from recsys.errors import RecsysError as RecsysError
    from recsys.models.contract import Model as Model
    from recsys.models.contract import Scorer as Scorer
    from recsys.models.lfm import Lfm as Lfm
    from recsys.models.lfm_sgd import LfmSgd as LfmSgd
    from recsys.models.sequence import Sequence as Sequence
    from recsys.models.user2vec import User2Vec as User2Vec
    from recsys.pipelines.browse import show as show
    from recsys.pipelines.browse import similar as similar
    from recsys.pipelines.evaluate import evaluate as evaluate
    from recsys.pipelines.experiment import experiment as experiment
    from recsys.pipelines.export import export as export
    from recsys.pipelines.forget import forget as forget
    from recsys.pipelines.forget import unforget as unforget
    from recsys.pipelines.history import rollback as rollback
    from recsys.pipelines.history import runs as runs
    from recsys.pipelines.history import status as status
    from recsys.pipelines.in_memory import Recommender as Recommender
    from recsys.pipelines.in_memory import fit as fit
    from recsys.pipelines.init import init as init
    from recsys.pipelines.load import load as load
    from recsys.pipelines.migrate import migrate as migrate
    from recsys.pipelines.mirror import mirror as mirror
    from recsys.pipelines.refresh import refresh as refresh
    from recsys.pipelines.report import report as report
    from recsys.pipelines.superset import superset as superset
    from recsys.pipelines.train import train as train
    from recsys.settings import Settings as Settings

# Each is imported at first use, so that a light command stays light.
_HOMES = {
    "errors": ["RecsysError"],
    "dataset.interactions": ["Interactions"],
    "models.contract": ["Model", "Scorer"],
    "models.lfm": ["Lfm"],
    "models.lfm_sgd": ["LfmSgd"],
    "models.sequence": ["Sequence"],
    "models.user2vec": ["User2Vec"],
    "pipelines.browse": ["show", "similar"],
    "pipelines.evaluate": ["evaluate"],
    "pipelines.experiment": ["experiment"],
    "pipelines.export": ["export"],
    "pipelines.forget": ["forget", "unforget"],
    "pipelines.history": ["rollback", "runs", "status"],
    "pipelines.in_memory": ["Recommender", "fit"],
    "pipelines.init": ["init"],
    "pipelines.load": ["load"],
    "pipelines.migrate": ["migrate"],
    "pipelines.mirror": ["mirror"],
    "pipelines.refresh": ["refresh"],
    "pipelines.report": ["report"],
    "pipelines.superset": ["superset"],
    "pipelines.train": ["train"],
    "settings": ["Settings"],
}


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"recsys.{home}"), name)
        raise AttributeError(f"module 'recsys' has no attribute {name!r}")
