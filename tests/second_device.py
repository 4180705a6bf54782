"""A pretended GPU. Its tensors hold real values, and refuse what CUDA's tensors refuse."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
DEVICE = torch.device("meta")
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Remote(torch.Tensor):
    """It claims to be on `DEVICE`, so `numpy()` fails until it is moved."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, content):
        layout = dict(strides=content.stride(), storage_offset=content.storage_offset())
        remote = cls._make_wrapper_subclass(
            cls, content.shape, dtype=content.dtype, device=DEVICE, **layout
        )
        remote.content = content
        return remote

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})

    def tolist(self):
        return self.content.tolist()


def _run(func, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
    is_remote = any(isinstance(tensor, Remote) for tensor in tensors)
    if func.overloadpacket in _INDEXING:  # Indices may come from the host, but not go to it.
        operands = [leaf for leaf in (args[0], *args[2:3]) if torch.is_tensor(leaf)]
    else:
        operands = [] if func.overloadpacket is aten.copy_ else tensors
    assert not (is_remote and any(t.is_cpu and t.ndim for t in operands)), f"{func} mixes devices"
    if kwargs.get("device") is not None:
        is_remote, kwargs = kwargs["device"] == DEVICE, kwargs | dict(device=torch.device("cpu"))
    inner, named = tree_map_only(Remote, lambda tensor: tensor.content, (args, kwargs))
    result = func(*inner, **named)
    if torch.Tag.inplace_view not in func.tags and inner and result is inner[0]:
        return args[0]
    return tree_map_only(torch.Tensor, Remote, result) if is_remote else result


class _Operators(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


class _Literals(TorchFunctionMode):
    """These make their tensors without an operator that could be watched."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.new_tensor and isinstance(args[0], Remote):
            return func(args[0].content, *args[1:], **kwargs).to(DEVICE)
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") is not None:
            device = kwargs.pop("device")
            return func(*args, **kwargs).to(device)
        if func is torch.Tensor.__getitem__ and isinstance(args[0], Remote):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            args = args[0], tuple(torch.tensor(i) if isinstance(i, list) else i for i in index)
        return func(*args, **kwargs)


@contextmanager
def as_the_best_device():
    with patch("mmengine.device.get_device", lambda: DEVICE.type), _Literals(), _Operators():
        yield
