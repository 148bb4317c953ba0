"""PyTorch's and JAX's arrays: NumPy or CuPy views of them, and the way back.

Neither library is imported here. Whoever holds one of its arrays has done that.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import is_cupy_array
from scipy.sparse import csr_array

from arrayclust._core.backend import Array, gpu_problem, to_host
from arrayclust._core.memory import require_memory

_DLPACK_CUDA = 2


class Origin(NamedTuple):
    """The library and the device of a tensor."""

    library: str
    device: Any

    def returned(self, value: Any) -> Any:
        """`value` with its numeric arrays, in containers too, as such tensors."""
        if isinstance(value, list | tuple | dict):
            return _mapped(self.returned, value)
        if not (isinstance(value, np.ndarray) or is_cupy_array(value)):
            return value
        if value.dtype.kind not in "biuf":
            return value
        return (_to_torch if self.library == "torch" else _to_jax)(value, self.device)


def _tensor_types() -> tuple[type, ...]:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    return tuple(filter(None, [getattr(torch, "Tensor", None), getattr(jax, "Array", None)]))


def _is_torch(tensor: Array) -> bool:
    return isinstance(tensor, getattr(sys.modules.get("torch"), "Tensor", ()))


def _first_tensor(value: Any, types: tuple[type, ...]) -> Array | None:
    """Of a list's items, only one of each type is looked into, as it may be a million rows."""
    if isinstance(value, dict):
        items = list(value.values())
    elif isinstance(value, list | tuple):
        items = list(dict(zip(map(type, value), value, strict=True)).values())
    else:
        return value if isinstance(value, types) else None
    return next(
        (found for item in items if (found := _first_tensor(item, types)) is not None), None
    )


def origin_of(value: Any) -> Origin | None:
    """The origin of a tensor, or of those in a container. None if there are none."""
    if not (types := _tensor_types()) or (tensor := _first_tensor(value, types)) is None:
        return None
    if _is_torch(tensor):
        return Origin("torch", tensor.device)
    # Only results that are tied to no device combine with an array that is spread over several.
    tensor = _concrete(tensor)
    return Origin("jax", tensor.device if tensor.committed and len(tensor.devices()) == 1 else None)


def viewed(value: Any, *, is_item: bool = False) -> Any:
    """`value` with its tensors as NumPy, CuPy or SciPy arrays, and those of no axes as numbers.

    They share the tensors' memory, unless NumPy lacks their dtype or cannot reach their device.
    """
    if isinstance(value, np.ndarray):
        # bfloat16 and the narrower types of the ml_dtypes package
        return value.astype(np.float32, order="C") if value.dtype.isbuiltin == 2 else value
    if type(value).__module__.startswith("jax.experimental.sparse"):
        raise TypeError("JAX's sparse arrays cannot be read. Pass X.todense(), or a SciPy matrix.")
    if not (types := _tensor_types()) or _first_tensor(value, types) is None:
        return value
    if not isinstance(value, types):
        return _mapped(lambda item: viewed(item, is_item=True), value)
    tensor: Array = value
    # A list of rows is stacked by NumPy.
    array = (_from_torch if _is_torch(tensor) else _from_jax)(tensor, is_item and tensor.ndim < 2)
    return array if tensor.ndim else array.item()


def _mapped(convert: Callable[[Any], Any], container: Any) -> Any:
    """A container like this one, of converted items. It is the same one if none has changed."""
    given = list(container.values() if isinstance(container, dict) else container)
    items = list(map(convert, given))
    if all(new is old for new, old in zip(items, given, strict=True)):
        return container
    if isinstance(container, dict):
        result = type(container)()
        result.update(zip(container, items, strict=True))
        return result
    return getattr(container, "_make", type(container))(items)


def _cupy_can_view(tensor: Array) -> bool:
    return tensor.ndim > 0 and tensor.__dlpack_device__()[0] == _DLPACK_CUDA and not gpu_problem()


def _from_torch(tensor: Array, on_host: bool) -> Any:
    torch, tensor = sys.modules["torch"], tensor.detach()
    if tensor.is_meta:
        raise ValueError("A tensor on the 'meta' device has no values to cluster.")
    if tensor.is_nested:
        return viewed(list(tensor.unbind()))
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        if not tensor.is_mkldnn and (tensor.sparse_dim(), tensor.ndim) == (2, 2):
            return _from_torch_sparse(tensor)
        tensor = tensor.to_dense()
    if tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.float16:
        if tensor.is_cpu:
            require_memory(4 * tensor.numel(), f"Converting {tensor.dtype}", "Pass fewer rows.")
        tensor = tensor.to(torch.float32, memory_format=torch.contiguous_format)
    tensor = tensor.resolve_conj().resolve_neg()
    if tensor.is_cuda and not on_host and _cupy_can_view(tensor):
        with torch.cuda.device(tensor.device):  # PyTorch exports only from the current GPU
            return sys.modules["cupy"].from_dlpack(tensor)
    return np.from_dlpack(tensor.cpu())


def _from_torch_sparse(tensor: Array) -> csr_array:
    entries = tensor.cpu().to_sparse_coo().coalesce()
    values = _from_torch(entries.values(), True)
    values = values.astype(np.float32) if values.dtype == np.float16 else values  # not in SciPy
    return csr_array((values, tuple(_from_torch(entries.indices(), True))), tuple(entries.shape))


def _concrete(tensor: Array) -> Array:
    jax = sys.modules["jax"]
    if isinstance(tensor, jax.core.Tracer):
        tensor = jax.numpy.asarray(jax.lax.stop_gradient(tensor))
    if isinstance(tensor, jax.core.Tracer):
        raise TypeError(
            "Under jax.jit or jax.vmap an array has no values to cluster. Make this call outside, "
            "or through jax.pure_callback."
        )
    return tensor


def _from_jax(tensor: Array, on_host: bool) -> Array:
    tensor = _concrete(tensor)
    device, *others = tensor.devices()
    if device.platform == "gpu" and not (on_host or others) and _cupy_can_view(tensor):
        is_foreign = tensor.dtype.isbuiltin == 2
        return sys.modules["cupy"].from_dlpack(tensor.astype(np.float32) if is_foreign else tensor)
    return viewed(np.asarray(tensor))


def _narrowed(array: np.ndarray, dtype: Any) -> np.ndarray | None:
    """`array` in a narrower `dtype`, or None if a value would overflow."""
    if array.dtype == dtype:
        return array
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype)
    kept = np.isinf(narrow) == np.isinf(array) if array.dtype.kind == "f" else narrow == array
    return narrow if kept.all() else None


def _to_torch(array: Array, device: Any) -> Array:
    torch = sys.modules["torch"]
    if device.type == "mps" and array.dtype == np.float64:  # Apple's GPUs have no float64
        if (narrow := _narrowed(array, np.float32)) is None:
            return array
        array = narrow
    # PyTorch has neither negative strides nor read-only tensors.
    if min(array.strides, default=0) < 0 or not getattr(array.flags, "writeable", True):
        array = array.copy()
    return (torch.from_dlpack if is_cupy_array(array) else torch.from_numpy)(array).to(device)


def _to_jax(array: Array, device: Any) -> Array:
    jax, array = sys.modules["jax"], to_host(array)
    narrow = _narrowed(array, jax.dtypes.canonicalize_dtype(array.dtype))
    return array if narrow is None else jax.device_put(narrow, device)
