"""Every workaround for mmcv, mmengine and mmseg. Nothing heavy is imported at the top."""

import importlib.util
import inspect
import logging
import pkgutil
import re
import sys
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from mmuda.utils.errors import UserError


class _MissingOps(MetaPathFinder, Loader):
    """Supplies an `mmcv._ext` whose functions raise: mmseg imports it, and mmcv-lite has none."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname == "mmcv._ext" else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _missing_op


def _missing_op(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"mmcv's compiled operator `{name}` is not in mmcv-lite; install the full mmcv."
        )

    return refuse


def allow_missing_mmcv_ops() -> None:
    """The finder goes last, so a compiled mmcv is found first and stays untouched."""
    if not any(isinstance(finder, _MissingOps) for finder in sys.meta_path):
        sys.meta_path.append(_MissingOps())


def restore_find_loader() -> None:
    """mmengine and mmcv call `pkgutil.find_loader`, which Python 3.14 has removed."""

    def find_loader(name: str) -> Any:
        spec = importlib.util.find_spec(name)
        return spec and spec.loader

    vars(pkgutil).setdefault("find_loader", find_loader)


@contextmanager
def explaining_version_clashes() -> Iterator[None]:
    """mmseg and mmcv assert their dependencies' versions, with advice that does not help."""
    try:
        yield
    except AssertionError as error:
        if not (clash := re.match(r"\w+==\S+ is used but incompatible", str(error))):
            raise
        raise UserError(
            f"{clash[0]} with mmsegmentation. Run `pip uninstall mmcv mmcv-lite`, and then "
            "`pip install mmcv-lite==2.1.0 mmengine==0.10.7`."
        ) from error


def keep_log_writable(handler: Any) -> None:
    """mmengine opens its log in the locale's encoding, and prints a traceback if a write fails."""
    handler.stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler.handleError = lambda record: None  # The next checkpoint reports a full disk.


def allow_package_configs() -> None:
    """Make `_base_ = "mmseg::..."` work: mmengine locates packages with `pkg_resources`."""
    from mmengine.config import config

    config.is_installed = lambda package: _package_folder(package) is not None
    config.get_installed_path = _package_folder


def allow_own_configs(locate: Callable[[str], Path]) -> None:
    """Make `_base_ = "mmuda::..."` work: mmengine knows only OpenMMLab's own packages."""
    from mmengine import Config

    stock = inspect.unwrap(Config._get_cfg_path)

    @wraps(stock)
    def path_and_scope(base: str, filename: str) -> tuple[str, str | None]:
        if base.startswith("mmuda::"):
            return str(locate(base.removeprefix("mmuda::"))), None
        return stock(base, filename)

    Config._get_cfg_path = staticmethod(path_and_scope)


def _package_folder(package: str) -> str | None:
    from mmengine.config.utils import MODULE2PACKAGE

    modules = {distribution: module for module, distribution in MODULE2PACKAGE.items()}
    spec = importlib.util.find_spec(modules.get(package, package))
    return str(Path(spec.origin).parent) if spec and spec.origin else None


def silence_stock_warnings() -> None:
    """Such as every decode head's about how mmseg builds a loss, which methods do not use."""
    warnings.filterwarnings("ignore", "``build_loss`` would be deprecated")
    warnings.filterwarnings("ignore", "Default ``avg_non_ignore`` is False")
    warnings.filterwarnings("ignore", "For binary segmentation, we suggest")
    warnings.filterwarnings("ignore", "Setting MKL_NUM_THREADS")  # too late to have any effect


def is_worth_showing(record: logging.LogRecord) -> bool:
    """False for mmengine's notices of its own deprecated classes, and of each frozen weight."""
    message = str(record.msg)
    deprecated = message.startswith(('"FileClient" will be', '"HardDiskBackend" is'))
    return not (deprecated or message.endswith("is skipped since its requires_grad=False"))


# Stock heads that return extra outputs for losses of their own, and where the class logits are.
_MAIN_OUTPUT = {"DAHead": 0, "EncHead": 0, "DDRHead": 0, "PIDHead": 1, "IterativeDecodeHead": -1}


def main_output(head: object, output: Any) -> Any:
    """The class logits among what a decode head's `forward` returned."""
    if not isinstance(output, tuple | list):
        return output
    for kind in type(head).__mro__:
        if kind.__name__ in _MAIN_OUTPUT:
            return output[_MAIN_OUTPUT[kind.__name__]]
    raise TypeError(f"{type(head).__name__}.forward must return one tensor of class logits.")


class _Inert:
    """Takes the place of an object in a checkpoint, and keeps nothing of it."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _InertMapping:
    """Takes the place of a subclass of dict, since `weights_only` fills only its own kinds."""

    def __new__(cls, *args: Any) -> Any:
        return OrderedDict()


# What checkpoints hold beside tensors: mmengine's log, a script's options, and NumPy values.
_BESIDE_WEIGHTS = (
    "mmengine.logging.history_buffer.HistoryBuffer",
    "builtins.getattr",  # HistoryBuffer pickles its methods through it
    "argparse.Namespace",  # timm's and many other training scripts save their options
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray._reconstruct",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
)


@contextmanager
def only_inert_objects(path: Path) -> Iterator[list[str]]:
    """Lets `weights_only` pass over a file's objects, whatever other packages have allowed.

    Yields the names of those that mmengine and NumPy do not account for.
    """
    from torch import serialization

    allowed = serialization.get_safe_globals()
    serialization.clear_safe_globals()
    serialization.add_safe_globals(
        [(_Inert, name) for name in _BESIDE_WEIGHTS]
        + [(OrderedDict, "mmengine.config.config.ConfigDict")]
    )
    try:
        is_listable = zipfile.is_zipfile(path)  # The format before PyTorch 1.6 is not.
        names = sorted(serialization.get_unsafe_globals_in_checkpoint(path)) if is_listable else []
        serialization.add_safe_globals(
            [(_InertMapping if re.search("[dD]ict$|CfgNode$", n) else _Inert, n) for n in names]
        )
        yield names
    finally:
        serialization.clear_safe_globals()
        serialization.add_safe_globals(allowed)


def parse_option_value(text: str) -> Any:
    """A `--cfg-options` value as mmengine reads it; it offers that only as an argparse action."""
    from mmengine.config import DictAction

    return DictAction._parse_iterable(text)


def package_versions() -> dict[str, str]:
    """Asks the modules, since forks install the same ones under other distribution names."""
    names = ("mmuda", "torch", "torchvision", "mmseg", "mmengine", "mmcv", "numpy", "cv2", "PIL")
    return {name: str(importlib.import_module(name).__version__) for name in names}


def import_formatter() -> None:
    """mmengine's forks import yapf late, and a rank could read its cache as another writes it."""
    importlib.import_module("yapf")
