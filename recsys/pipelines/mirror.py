from recsys.db.store import Store
from recsys.settings import Settings


def create_schema(settings: Settings) -> None:
    pass


def before_train(store: Store, force: bool) -> None:
    pass


def before_refresh(store: Store) -> None:
    pass
