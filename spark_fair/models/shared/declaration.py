"""One declaration for each Param, from which come its default, accessors, flag, TOML key and manual entry.

    tol, getTol, setTol = param(check.number(0), "when to stop", default=1e-6)

The accessors are named in the source, and not attached by reflection, so that editors and mypy see them.
"""

from typing import Any, Protocol, Self, TypeVar, overload

from pyspark.ml import Model
from pyspark.ml.param import Param, Params

from spark_fair.errors import InvalidInputError, did_you_mean
from spark_fair.models.shared.param_checks import ValueCheck

T = TypeVar("T")
S = TypeVar("S")
T_co = TypeVar("T_co", covariant=True)
S_co = TypeVar("S_co", covariant=True)
T_contra = TypeVar("T_contra", contravariant=True)


class _BoundGetter(Protocol[T_co]):
    def __call__(self) -> T_co: ...


class _BoundSetter(Protocol[T_contra, S_co]):
    def __call__(self, value: T_contra | None) -> S_co: ...


class Getter(Protocol[T_co]):
    def __get__(self, stage: Any, owner: Any) -> _BoundGetter[T_co]: ...


class Setter(Protocol[T_contra]):
    def __get__(self, stage: S, owner: Any) -> _BoundSetter[T_contra, S]: ...


class Declaration(Param):
    def __init__(self, check: ValueCheck[Any], doc: str, default: Any, flag: bool | str) -> None:
        super().__init__(Params._dummy(), "", doc)
        self.check, self.default, self.flag = check, default, flag

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.typeConverter = name, self.check.named(name)


@overload
def param(
    check: ValueCheck[T], doc: str, *, default: T, flag: bool | str = True, after_fit: bool = False
) -> tuple[Declaration, Getter[T], Setter[T]]: ...
@overload
def param(
    check: ValueCheck[T], doc: str, *, flag: bool | str = True, after_fit: bool = False
) -> tuple[Declaration, Getter[T | None], Setter[T]]: ...
def param(
    check: ValueCheck[Any], doc: str, *, default: Any = None, flag: bool | str = True, after_fit: bool = False
) -> Any:
    """A Param, its getter and its setter.

    `flag` is False for a Param that the jobs set themselves, or a name to use beside the Param's own.
    `after_fit` lets a fitted model change it; the others are a record of the fit.
    """
    declared = Declaration(check, doc, default, flag)

    def getter(self: NamedParams) -> Any:
        return self.getOrDefault(declared.name) if self.isDefined(declared.name) else None

    def setter(self: NamedParams, value: Any) -> NamedParams:
        if isinstance(self, Model) and not after_fit:
            raise InvalidInputError(f"A fitted model cannot change {declared.name}. Set it, and fit again.")
        return self.setParams(**{declared.name: value})

    getter.__doc__ = setter.__doc__ = doc
    return declared, getter, setter


class NamedParams(Params):
    def __init__(self, **params: Any) -> None:
        super().__init__()
        declared = self.declarations().items()
        self._setDefault(**{name: each.default for name, each in declared if each.default is not None})
        NamedParams.setParams(self, **params)

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        """In the order of the source, base classes first."""
        members = (member for base in reversed(cls.__mro__) for member in vars(base).values())
        return {member.name: member for member in members if isinstance(member, Declaration)}

    def setParams(self, **params: Any) -> Self:
        """Set Params by name. None returns one to its default, or unsets it."""
        for name, value in params.items():
            if not self.hasParam(name):
                hint = did_you_mean(name, self.declarations(), "explainParams() lists those it has.")
                raise InvalidInputError(f"{type(self).__name__} has no Param {name}. {hint}")
            if value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self
