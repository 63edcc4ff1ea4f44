"""A listing as text, with each tensor's place in the arena."""

from tosa_deploy.compiler.calls import Listing
from tosa_deploy.compiler.ir.text import Printer
from tosa_deploy.compiler.memory.arena import Arena
from tosa_deploy.compiler.program import byte_size


def listing_text(listing: Listing, arena: Arena) -> str:
    printer = Printer()
    lines = [f"arena of {arena.size} bytes"]
    for tensor, home in arena.homes.items():
        end = home.offset + byte_size(tensor)
        lines.append(f"  {printer.text(tensor)} at {home.offset}:{end}, calls {home.first} to {home.last}")
    for number, step in enumerate(listing.steps):
        lines.append(f"step {number}  # {' '.join(operator.name for operator in step.operators)}")
        for index in step.calls:
            call = listing.calls[index]
            inputs = [
                f"<{len(item)} bytes>" if isinstance(item, bytes) else printer.text(item)
                for item in call.inputs
            ]
            outputs = [*map(printer.text, call.outputs)]
            if call.target:
                outputs = [f"call {listing.labels[call.target]}"]
            lines.append(f"  {index}: {call.kernel.name}({', '.join(inputs)}) -> {', '.join(outputs)}")
    return "\n".join(lines) + "\n"
