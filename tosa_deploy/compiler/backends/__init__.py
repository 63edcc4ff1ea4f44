"""The back ends. Each turns a node into calls, with its constants laid out for one instruction set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.compiler.backends import dsp, floats, helium, portable, scalar
from tosa_deploy.compiler.calls import Call, Lowerings
from tosa_deploy.compiler.ir import Node
from tosa_deploy.spec.cores import BackendName


@dataclass(frozen=True)
class KernelSet:
    lowerings: Sequence[Lowerings]
    """The best first. A lowering gives None where its kernels are not known to be exact."""
    free_scratch: int = 0
    """The bytes of scratch memory that are always worth their speed."""
    missing: Collection[Kernel] = ()
    """What the device lacks."""

    def without(self, missing: Collection[Kernel]) -> "KernelSet":
        return replace(self, missing=missing)

    def plain(self) -> "KernelSet":
        """With only the kernels that every core has."""
        return replace(self, lowerings=portable.TABLES)

    def lower(self, node: Node, spare_bytes: int) -> list[Call]:
        """The best calls that the device can run. If it can run none, the best, for it to refuse."""
        best = None
        for lowerings in self.lowerings:
            if (lowering := lowerings.get(type(node))) and (calls := lowering(node, spare_bytes)):
                if not any(call.kernel in self.missing for call in calls):
                    return calls
                best = best or calls
        assert best, f"nothing lowers a {type(node).__name__}"
        return best


KERNEL_SETS: dict[BackendName, KernelSet] = {
    "portable": KernelSet([scalar.LOWERINGS, floats.WITHOUT_VECTORS, *portable.TABLES], free_scratch=512),
    "dsp": KernelSet([*dsp.TABLES, floats.WITHOUT_VECTORS, *portable.TABLES], free_scratch=2048),
    "helium": KernelSet([*helium.TABLES, *portable.TABLES], free_scratch=512),
}
