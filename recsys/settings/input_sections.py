"""A section for each file of inputs. Such a file is slow to import, so one that is not given is
None, and costs nothing."""

from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, create_model

from recsys.models.registry import FILES, declared_in
from recsys.settings.section import Section


def section_of(file: str) -> type[Section]:
    kind = type(declared_in(file)[0].model)
    return kind if issubclass(kind, Section) else Section


def _validated(file: str, given: dict[str, Any] | None) -> Section | None:
    return section_of(file)(**given) if given else None


def _field(file: str) -> Any:
    kind = Annotated[dict[str, Any] | None, AfterValidator(partial(_validated, file))]
    return kind, Field(None, exclude=True)


InputSections: type[BaseModel] = create_model(
    "InputSections", __base__=Section, **{file: _field(file) for file in FILES}
)
