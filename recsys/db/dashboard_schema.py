from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine


def declare(metadata: sa.MetaData, user: TypeEngine[Any], item: TypeEngine[Any]) -> None:
    pass
