"""A PyTorch device, `sim`, that stands in for a GPU where there is none.

It computes on the CPU. Like CUDA, it refuses an operation on tensors of two devices, cannot be read by numpy,
runs convolutions and linear layers in float16 under autocast, and can run out of memory. It knows nothing of
pinned memory, cuDNN or NCCL. Importing this module registers the device for good, so use a separate process.
"""

from collections import Counter
from contextlib import nullcontext

import torch
from torch.utils import _pytree as pytree
from torch.utils import backend_registration
from torch.utils._mode_utils import no_dispatch

aten = torch.ops.aten


class Memory:
    most_images = None  # that one convolution can take in float16, which is to say in a training step


convolutions = Counter()  # by the type that they were computed in


class _Backend(backend_registration._DummyBackendModule):
    """What PyTorch expects of `torch.sim`."""

    def device(self, _index):
        return nullcontext()

    def get_amp_supported_dtype(self):
        return [torch.float16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        pass

    def is_current_stream_capturing(self):
        return False


backend_registration._setup_privateuseone_for_python_backend("sim", _Backend())
DEVICE = torch.device("sim", 0)


class OnDevice(torch.Tensor):
    """Claims to be on the device, and keeps its numbers in the CPU tensor `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, dtype=host.dtype, device=DEVICE, **layout
        )
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), keywords=None):
        return _compute(operation, *arguments, **keywords or {})

    def __repr__(self):
        return f"OnDevice({self.host})"

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        if isinstance(self, torch.nn.Parameter):
            copy._is_param = True
        return copy

    def __reduce_ex__(self, protocol):
        """A checkpoint names the device, as a CUDA one does, so loading it needs a `map_location`."""
        rebuild = torch._utils._rebuild_device_tensor_from_cpu_tensor
        return rebuild, (self.host, self.dtype, str(DEVICE), False)


def _compute(operation, *arguments, **keywords):
    tensors = [each for each in pytree.tree_leaves((arguments, keywords)) if isinstance(each, torch.Tensor)]
    resident = [each for each in tensors if isinstance(each, OnDevice)]
    if resident:
        _refuse_mixed_devices(operation, tensors)
    if operation is aten.convolution.default:
        _count_convolution(arguments[0])

    stays = bool(resident)
    if keywords.get("device") is not None:
        stays = keywords["device"].type == DEVICE.type
        keywords["device"] = torch.device("cpu")
    host_arguments, host_keywords = pytree.tree_map_only(
        OnDevice, lambda each: each.host, (arguments, keywords)
    )
    result = operation(*host_arguments, **host_keywords)

    changed_in_place = {}
    if operation._schema.is_mutable:
        changed_in_place = {id(getattr(each, "host", each)): each for each in tensors}
        for each in resident:
            if (each.shape, each.stride()) != (each.host.shape, each.host.stride()):
                with no_dispatch():
                    each.data = OnDevice(each.host)

    def wrap(host):
        if id(host) in changed_in_place:
            return changed_in_place[id(host)]
        return OnDevice(host) if stays else host

    return pytree.tree_map_only(torch.Tensor, wrap, result)


def _refuse_mixed_devices(operation, tensors):
    """CUDA allows copies, CPU scalars, and CPU indices into a tensor of its own."""
    if operation in (aten.copy_.default, aten._to_copy.default):
        return
    operands = tensors[:1] if operation is aten.index.Tensor else tensors
    if any(each.ndim > 0 and not isinstance(each, OnDevice) for each in operands):
        raise RuntimeError(f"{operation} got tensors on two devices, sim and cpu")


def _count_convolution(images):
    if Memory.most_images and images.dtype == torch.float16 and len(images) > Memory.most_images:
        raise torch.OutOfMemoryError("sim is out of memory")
    convolutions[images.dtype] += 1


def _in_half_precision(operation):
    autocast = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)

    def kernel(*arguments):
        with torch._C._ExcludeDispatchKeyGuard(autocast):
            return operation(*pytree.tree_map_only(OnDevice, torch.Tensor.half, arguments))

    return kernel


_every_operation = torch.library.Library("_", "IMPL")
_every_operation.fallback(_compute, "PrivateUse1")
_every_operation.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
_overrides = torch.library.Library("aten", "IMPL")
_overrides.impl(
    "convolution_overrideable", lambda *given: _compute(aten.convolution.default, *given), "PrivateUse1"
)
for _operation in (aten.conv2d.default, aten.linear.default):
    _overrides.impl(_operation, _in_half_precision(_operation), "AutocastPrivateUse1")
