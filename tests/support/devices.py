"""A stand-in for a GPU: its tensors compute on the CPU, but refuse what CUDA's would refuse."""

from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from rlsweep_trainer.nn import graphs

DEVICE = torch.device("cuda", 0)
_PRODUCTS = ("mm", "matmul", "conv", "linear")
# CUDA takes an index from the host, and copies either way.
_MAY_MIX = {"copy_", "__getitem__", "__setitem__"}


class Away(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


def _is_away(value):
    return isinstance(value, Away)


def _names_gpu(value):
    return isinstance(value, torch.device) and value.type == "cuda"


def _mark(value):
    if isinstance(value, torch.Tensor):
        value.__class__ = Away
    return value


class Recording(TorchDispatchMode):
    """A stand-in for a CUDA graph: the same operations on the same memory, with no Python in between."""

    def __init__(self, work, device):
        super().__init__()
        self._operations, self._overwritten = [], []
        with torch.inference_mode(), self:
            work()
        with torch.inference_mode(), torch._C.DisableTorchFunction():
            for tensor, content in reversed(self._overwritten):
                tensor.copy_(content)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, parameters = kwargs or {}, func._schema.arguments
        given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
        written = [given[each.name] for each in parameters if each.alias_info and each.alias_info.is_write]
        self._overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(written)]
        result = func(*args, **kwargs)
        if not isinstance(tree_leaves(result)[0], torch.Tensor):
            raise RuntimeError(f"{func} reads from the GPU during a recording")
        self._operations.append((func, args, kwargs, result))
        return result

    def __call__(self):
        with torch.inference_mode(), torch._C.DisableTorchFunction():
            for func, args, kwargs, result in self._operations:
                for old, new in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


class pretend_gpu(TorchFunctionMode):
    device, products, recordings = DEVICE, 0, 0

    def __enter__(self):
        self._patch = mock.patch.object(graphs, "record", self._record)
        self._patch.start()
        return super().__enter__()

    def __exit__(self, *raised):
        self._patch.stop()
        super().__exit__(*raised)

    def _record(self, work, device):
        self.recordings += 1
        return Recording(work, device)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        leaves = tree_leaves((args, kwargs))
        away, named = any(map(_is_away, leaves)), any(map(_names_gpu, leaves))
        if not (away or named):
            return func(*args, **kwargs)
        if name == "__get__" and func.__self__.__name__ == "device":
            return DEVICE
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU must be brought to the host first")
        if name in ("cpu", "to"):
            return self._move(name, args, kwargs, leaves, func)
        at_home = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.ndim and not _is_away(leaf)]
        if name in _MAY_MIX and not _is_away(args[0]):
            if name == "copy_":
                return func(*args, **kwargs)
            raise RuntimeError(f"{name} of a tensor on the host got one on the GPU")
        if away and at_home and name not in _MAY_MIX:
            raise RuntimeError(f"{name} mixes tensors on the GPU and on the host")
        self.products += any(part in name for part in _PRODUCTS)
        args, kwargs = tree_map(lambda leaf: torch.device("cpu") if _names_gpu(leaf) else leaf, (args, kwargs))
        return tree_map(_mark, func(*args, **kwargs))

    @staticmethod
    def _move(name, args, kwargs, leaves, func):
        """Moving makes a copy, so code that counts on shared memory fails here too."""
        tensor, rest = args[0], leaves[1:]
        places = [leaf for leaf in rest if isinstance(leaf, torch.device | torch.Tensor)]
        to_gpu = any(_names_gpu(leaf) or _is_away(leaf) for leaf in places)
        to_gpu = to_gpu if places or name == "cpu" else _is_away(tensor)
        args, kwargs = tree_map(lambda leaf: torch.device("cpu") if _names_gpu(leaf) else leaf, (args, kwargs))
        moved = func(*args, **kwargs)
        if to_gpu != _is_away(tensor):
            moved = moved.clone()
        return _mark(moved) if to_gpu else moved
