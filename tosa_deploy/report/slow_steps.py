"""Points at the steps of a profile that are slow for a reason, and says what can be done."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosa_deploy.device.profile import Profile, Slowdown
from tosa_deploy.report.document import Heading, Json, Mark, Note, Part

_LEAST_SHARE = 0.03
_MOST_LISTED = 6
_MOST_DETAILS = 4


class Advice(NamedTuple):
    title: str
    reason: str
    """`{}` stands for the slowdown's detail."""
    fix: str
    joiner: str = ", "
    """Between the details of several steps."""


ADVICE = {
    "not-optimized": Advice(
        "not optimized", "Nothing is fused under --optimize none.", "Use --optimize speed."
    ),
    "missing-kernel": Advice(
        "kernel missing",
        "The board's firmware lacks a quicker kernel ({}).",
        "Build the firmware again, with this release and every kernel, and flash it.",
    ),
    "no-scratch": Advice(
        "no scratch",
        "Under --optimize memory, there is no room for the working memory of a quicker kernel.",
        "Use --optimize speed, if RAM allows.",
    ),
    "unfused": Advice(
        "not fused",
        "A layer runs on the general kernel, because {}.",
        "Change that in the source model. A fused layer is several times quicker.",
        ", or ",
    ),
    "no-fpu": Advice(
        "no FPU",
        "The core ({}) has no floating-point unit, so each float operation is a library call.",
        "Make the model int8 throughout (tosa-deploy quantize), or choose a core with an FPU.",
    ),
    "float-work": Advice(
        "float work",
        "This integer model does some work in floats ({}).",
        "Export it with integer operators, inputs and outputs throughout.",
    ),
    "float-model": Advice(
        "float model",
        "These steps are float, and int8 kernels do several MACs in each instruction.",
        "Try tosa-deploy quantize, and check the accuracy with tosa-deploy evaluate.",
    ),
    "int32-work": Advice(
        "int32 work",
        "Operators on 32-bit values ({}) match no fused kernel, so each makes its own pass over memory.",
        "Where the model allows, replace the source layer with a simpler one, or give it fewer values.",
    ),
    "uint8-weights": Advice(
        "uint8 weights",
        "The weights have a zero point, as in old uint8 models, and the quickest kernels take none.",
        "Convert the model again with int8 weights, which are symmetric.",
    ),
    "no-simd": Advice(
        "no SIMD",
        "None of this core's SIMD kernels takes the layer, so a plain one runs it ({}).",
        "Where the model allows, use int8 convolutions or dense layers, with at least four channels.",
    ),
    "on-cpu": Advice(
        "on the CPU",
        "The NPU does not run these steps, so kernels on the CPU do ({}).",
        "tosa-deploy check, with this NPU as the --target, says why.",
    ),
    "few-channels": Advice(
        "few channels",
        "A layer with so few input or output channels ({}) leaves most of the kernel's lanes idle.",
        "That is usual in a first or last layer. Elsewhere, make the channels a multiple of 8.",
    ),
    "copies": Advice(
        "copies",
        "These steps only move data ({}).",
        "Keep the model channels-last, and avoid slicing or joining large tensors and states.",
    ),
}


def slowdown_data(slowdown: Slowdown) -> Json:
    advice = ADVICE[slowdown.cause]
    reason, share = advice.reason.format(slowdown.detail), round(slowdown.share, 3)
    return {"cause": slowdown.cause, "reason": reason, "fix": advice.fix, "share_of_step": share}


def slow_steps(profile: Profile) -> dict[str, dict[int, float]]:
    """For each cause that matters, the costliest first, its share of the whole cost in each step."""
    shares: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    total = max(profile.cost, 1)
    for index, step in enumerate(profile.steps):
        for slowdown in step.slowdowns:
            shares[slowdown.cause][index] += slowdown.share * step.cost / total
    ranked = sorted(shares.items(), key=lambda item: -sum(item[1].values()))
    if profile.npu_is_modelled:  # whose time dwarfs the CPU's, as no real NPU's would
        return {cause: steps for cause, steps in ranked if cause == "on-cpu"}
    return {cause: steps for cause, steps in ranked if sum(steps.values()) >= _LEAST_SHARE}


def steps_text(indices: Sequence[int]) -> str:
    """Only the first few are listed."""
    listed, more = ", ".join(map(str, sorted(indices[:_MOST_LISTED]))), len(indices) - _MOST_LISTED
    return f"step{'s' * (len(indices) > 1)} {listed}" + (f" and {more:,} more" if more > 0 else "")


def slow_parts(profile: Profile) -> Iterator[Part]:
    if causes := slow_steps(profile):
        yield Heading("Slow steps")
    for cause, shares in causes.items():
        advice = ADVICE[cause]
        ranked = list(shares) if profile.npu_is_modelled else sorted(shares, key=lambda index: -shares[index])
        details = (one.detail for at in ranked for one in profile.steps[at].slowdowns if one.cause == cause)
        reason = advice.reason.format(advice.joiner.join([*dict.fromkeys(details)][:_MOST_DETAILS]))
        where = steps_text(ranked)
        if not profile.npu_is_modelled:
            where = f"about {sum(shares.values()):.0%} of the cost, in {where}"
        yield Note(f"{where}\n  {reason}\n  fix: {advice.fix}", Mark(f"{advice.title}:", "warning"))
