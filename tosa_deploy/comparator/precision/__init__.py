"""The specification's precision rules, which bound one operator's results against a float64 reference."""

from tosa_deploy.comparator.precision.judge import has_rule, judge_graph, judge_operator, operator_has_rule

__all__ = ["has_rule", "judge_graph", "judge_operator", "operator_has_rule"]
