"""Writes docs/operators.md from the operator entries: `python docs/make_operators.py`."""

from pathlib import Path

from tosa_deploy.spec.operators import OPERATORS, Operand, OperatorSpec
from tosa_deploy.spec.operators.types import GROUPS, PROFILE_TAGS, TYPE_NAMES, type_extensions

INTRODUCTION = """\
# Operators

This page lists every TOSA operator with its operands, its types, and the profile and extensions that a
[target](checks.md#targets) needs for it. `python docs/make_operators.py` generates the page from
`tosa_deploy/spec/operators/`, the same data that the checker uses.

An operand is written as `name: type[dimensions]`, with this notation:

- A capital letter, such as T, is a type from the operator's table. `zp(T)` is the type of a zero point, which
  is T, or fp32 if T is block-scaled.
- A dimension's symbol has the same value throughout the operator. `[+]` means any rank from 1 up.
- `*` marks a list of operands.
- A `const` operand must be a constant, unless the target has the extension `dynamic`.

Each row of an operator's table is a legal combination of types. `|` separates choices, `=` repeats the row's
first type, and `-` marks an absent operand. A row that says `lenient` is not in the specification, but only
`--strict` refuses it.

A level rule compares a value with one of the target's [limits](checks.md#limits), and `#` means "the length
of". MAX_RANK and MAX_LOG2_SIZE apply to every tensor.

In TOSA 1.0, MATMUL takes the shapes `[N,H,C]` and `[N,C,W]`. TOSA 1.1 adds MATMUL_T, whose second operand is
`[N,W,C]`. In 1.1, both operators take any rank from 2 up, and broadcast the axes before the last two.
"""


def operand_text(operand: Operand) -> str:
    kind = ",".join(operand.types)
    kind = f"zp({kind})" if operand.zero_point else kind
    dims = f"[{','.join(operand.dims)}]" if operand.dims else "[+]" * operand.min_rank
    return f"`{'const ' * operand.constant}{'*' * operand.variadic}{operand.name}{kind and ': '}{kind}{dims}`"


def need_text(tags: str) -> str:
    profile, *others = tags.split()
    words = [f"TOSA {word}" if word[0].isdigit() else word for word in others]
    return ", ".join([PROFILE_TAGS[profile] or "either profile", *words])


def table(*rows: list[str]) -> list[str]:
    header, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)
    return [header, "|---" * len(rows[0]) + "|", *body, ""]


def section(spec: OperatorSpec) -> list[str]:
    facts = {
        "Since": f"TOSA {spec.since}" * (spec.since != "1.0"),
        "Operands": ", ".join(map(operand_text, spec.inputs)),
        "Results": ", ".join(map(operand_text, spec.outputs)),
        "Attributes": ", ".join(f"`{attribute.name}`" for attribute in spec.attributes),
        "Regions": ", ".join(f"`{region}`" for region in spec.regions),
        "Level rules": ", ".join(f"`{term}` ≤ {limit.upper()}" for limit, term in spec.level_rules),
    }
    for (name, value), need in spec.options.items():
        facts[f"`{name} = {value}` needs"] = ", ".join(need.extensions) or f"TOSA {need.version}"
    rows = [line.split(":") for line in spec.type_rows[1:]]
    if not spec.types.columns:
        facts["Needs"] = need_text(rows[0][0])
    lines = [f"### {spec.name}", "", *(f"- {name}: {text}" for name, text in facts.items() if text), ""]
    if spec.types.columns:
        lines += table(
            [*spec.types.columns, "Needs"], *([*cells.split(), need_text(tags)] for tags, cells in rows)
        )
    return lines


def page() -> str:
    groups = [[name, ", ".join(members)] for name, members in GROUPS.items()]
    brought = [[name, ", ".join(sorted(type_extensions(name)))] for name in sorted(TYPE_NAMES)]
    return "\n".join(
        [
            INTRODUCTION,
            "## Types\n",
            "The tables use these names for groups of types.\n",
            *table(["Group", "Types"], *groups),
            "The following types need these extensions wherever they are used. A type in MX or MXFP needs",
            "the same extensions as its counterpart in SCALED.\n",
            *table(["Type", "Extensions"], *(row for row in brought if row[1])),
            "## Entries\n",
            *(line for name in sorted(OPERATORS) for line in section(OPERATORS[name])),
        ]
    )


if __name__ == "__main__":
    Path(__file__).with_name("operators.md").write_text(page(), encoding="utf-8")
