"""One step of training: as it is written, compiled, or replayed by a card as one graph."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor

from fewatoms.errors import DeviceError
from fewatoms.nn import UnrolledISTA
from fewatoms.training.examples import Batch
from fewatoms.training.optimiser import Optimiser

_QUIETEST = 0.3
"""Errors are relative to the noise's level, down to this share of a crop's usual one."""
_LOSS_FLOOR = 0.03
"""In the noise's variance: keeps flat crops, which denoise almost perfectly, from dominating."""
_SHIFT_COST = 30.0
"""Of moving a crop's mean. The error alone hardly sees that, but sums of faint counts do."""
_WARM_UP_STEPS = 3

Step = Callable[[Batch], Tensor]
"""Changes the weights, and gives the mean over crops of the logarithm of the error."""


def prepared(model: UnrolledISTA, optimiser: Optimiser, like: Batch, compiled: bool) -> Step:
    """For batches of this one's shape. The weights and the optimiser are left as they were."""
    if not compiled:
        return partial(_step, model, optimiser, False)
    from torch._dynamo.exc import TorchDynamoException

    step = partial(_step, _compiled(model), optimiser, True)
    before = [(tensor, tensor.clone()) for tensor in (*optimiser.state().values(), optimiser.count)]
    try:
        return (_captured if like.noisy.is_cuda else _warmed_up)(step, like)
    except TorchDynamoException as error:
        raise DeviceError(
            "PyTorch cannot compile the model: install g++ and python3-dev, or use --no-compile"
            f" ({str(error).strip().splitlines()[0]})"
        ) from error
    finally:
        for tensor, value in before:
            tensor.copy_(value)


def _step(model: UnrolledISTA, optimiser: Optimiser, halved: bool, batch: Batch) -> Tensor:
    # A graph must hold the casts of the weights, so none may come from autocast's cache.
    with torch.autocast(batch.noisy.device.type, torch.bfloat16, halved, cache_enabled=False):
        result = model(batch.noisy, batch.covariance, batch.level)
    loss, error = _loss(result, batch)
    optimiser.step(torch.autograd.grad(loss, list(model.parameters())))
    return error


def _loss(result: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """What to descend, and the mean over crops of the logarithm of the error."""

    def squared(difference: Tensor) -> Tensor:
        return (difference / batch.level.clamp(min=_QUIETEST)).square().mean((1, 2, 3))

    error = squared(result.detach() - batch.target) + _LOSS_FLOOR
    shift = (result - batch.noisy).mean((2, 3)).square().mean(1)
    # With the target as the guide, the first term has the gradient of the error's logarithm.
    departure = squared(result - batch.guide)
    losses = (departure + _SHIFT_COST * shift) / error + batch.anchor * departure
    return losses.mean(), error.log().mean()


def _compiled(model: UnrolledISTA) -> UnrolledISTA:
    """With the same parameters. All of its steps share two graphs."""
    # Timing rival kernels could choose another order of sums when a run is resumed.
    compiled = partial(torch.compile, dynamic=False, options={"deterministic": True})
    twin, activity = copy.copy(model), compiled(model.activity)
    twin.state_dtype = torch.bfloat16
    twin.clip = compiled(model.clip)  # type: ignore[method-assign]
    # The zeros that the first step starts from would otherwise get graphs of their own.
    twin.activity = lambda z, context, *rest: activity(  # type: ignore[method-assign]
        z.requires_grad_(), context.requires_grad_(), *rest
    )
    return twin


def _warmed_up(step: Step, like: Batch) -> Step:
    """Compiling does not count as time spent on training."""
    step(like)
    return step


def _captured(step: Step, like: Batch) -> Step:
    """A step is a thousand small kernels, which take longer to launch than to run."""
    batch, stream = Batch(*(each.clone() for each in like)), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # compiling and loading kernels cannot be captured
        for _ in range(_WARM_UP_STEPS):
            step(batch)
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        error = step(batch)

    def replayed(given: Batch) -> Tensor:
        for held, each in zip(batch, given, strict=True):
            held.copy_(each)
        graph.replay()
        return error

    return replayed


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """On a card: make it the current one, and have its convolutions repeat bit for bit."""
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
            for name, value in ("deterministic", True), ("benchmark", False):
                cudnn = torch.backends.cudnn
                stack.callback(setattr, cudnn, name, getattr(cudnn, name))
                setattr(cudnn, name, value)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise DeviceError(
                f"{device} has too little free memory: use a smaller batch or crop, or fewer images"
            ) from error
