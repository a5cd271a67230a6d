"""From a formula's text to its terms. Python's parser reads the text, and only the forms listed here pass."""

import ast
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wardround.common.formulas import kinds
from wardround.common.formulas.kinds import MISSING, Misfit, apply, convert, joined, nearest
from wardround.common.formulas.operations import FUNCTIONS
from wardround.common.formulas.terms import Term
from wardround.common.study.variables import Column

MAX_LENGTH, MAX_DEPTH, MAX_EXPONENT = 2000, 60, 20
_SIGNS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.And: "and", ast.Or: "or"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_WORDS = {"missing": MISSING, "true": kinds.constant(True), "false": kinds.constant(False)}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`""")
# What people bring from R, SQL, Stata and Excel, and how it is written here.
_HABITS = {
    r"(?<![<>=!])=(?!=)": "To compare, write ==.",
    r"<>": "Write != for `is not`.",
    r"&|\bAND\b": "Write `and`.",
    r"\||\bOR\b": "Write `or`.",
    r"!(?!=)|~|\bNOT\b": "Write `not`.",
    r"\^": "Write ** for a power.",
    r"%in%|\bIN\b": "Write `in`.",
    r"[≥≤]": "Write >= or <=.",
    r"[‘’“”]": "Use straight quotation marks.",
    r"\bis\b": "To ask whether a value is missing, write `not known(NAME)`.",
    r"\b(ifelse|IF)\b|\bif ?\(.*,|\?": "Write a choice as `A if CONDITION else B`.",
    r"#": "A formula has no comments.",
}
_SHOWN = 60  # Characters on each side of a mistake.


@dataclass
class Parser:
    text: str
    columns: Mapping[str, Column]  # What it may read.
    forbidden: Mapping[str, str]  # Why it may not read some other names.

    def parse(self, declared: Column | None = None) -> Term:
        """The formula of a `declared` column, or else a rule. Raises ValueError, which points at the mistake."""
        if len(self.text) > MAX_LENGTH:
            raise ValueError(f"it has over {MAX_LENGTH:,} characters. Move parts of it to [sources].")
        self.text = " ".join(self.text.splitlines()).replace("\t", " ").strip()
        root = self._syntax()
        term = self._term(root, 0)
        try:
            if not term.columns:
                raise Misfit("it reads no column.")
            return kinds.fitted_to(term, declared) if declared else convert(term, "condition")
        except Misfit as misfit:
            raise self._fault(str(misfit), 0) from None

    def _syntax(self) -> ast.expr:
        # A name in backticks becomes a plain one of the same length, so that positions still hold.
        source = _QUOTED.sub(lambda found: "_" * len(found[0]) if found[0][0] == "`" else found[0], self.text)
        self._bytes = source.encode(errors="replace")
        if odd := next((letter for letter in self.text if not letter.isprintable()), ""):
            raise self._fault("it has a character that cannot be shown.", self.text.index(odd))
        if "#" in self._bare:
            raise self._not_understood(self._bare.index("#"))
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(source, mode="eval").body
        except SyntaxError as error:
            raise self._not_understood((error.offset or len(source) + 1) - 1) from None
        except (RecursionError, MemoryError):
            raise self._fault("it is nested too deeply.", 0) from None

    @property
    def _bare(self) -> str:
        """The text without what stands in quotes."""
        return _QUOTED.sub(lambda found: " " * len(found[0]), self.text)

    def _term(self, node: ast.expr, depth: int) -> Term:
        try:
            if depth > MAX_DEPTH:
                raise Misfit(f"it has over {MAX_DEPTH} steps in a row. Move parts of it to [sources].")
            term = self._read(node, depth + 1)
            if term.parts and not term.columns and np.isnan(term.compute({})).any():
                raise Misfit("this has no value.")
            return term
        except Misfit as misfit:
            raise self._fault(str(misfit), self._span(node).start) from None

    def _read(self, node: ast.expr, depth: int) -> Term:
        def terms(*nodes: ast.expr) -> list[Term]:
            return [self._term(each, depth) for each in nodes]

        match node:
            case ast.Constant(value=str(value) | int(value) | float(value)):
                if not isinstance(value, str) and not abs(value) < 1e300:
                    raise Misfit("this number is too large.")
                return kinds.constant(value)
            case ast.Name() | ast.Attribute():  # A column's name may have dots.
                return self._name(self.text[self._span(node)].strip("`"))
            case ast.UnaryOp(op=ast.Not()):
                return apply("not", *terms(node.operand))
            case ast.UnaryOp(op=ast.USub()):
                [part] = terms(node.operand)
                is_number = part.operation == "constant" and part.kind == "number" and part is not MISSING
                return kinds.constant(-part.values[0]) if is_number else apply("negative", part)
            case ast.BinOp() if type(node.op) in _SIGNS:
                term = apply(_SIGNS[type(node.op)], *terms(node.left, node.right))
                power = term.parts[1]
                if term.operation == "**" and not power.columns and abs(power.compute({})[0]) > MAX_EXPONENT:
                    raise Misfit(f"an exponent may be at most {MAX_EXPONENT}.")
                return term
            case ast.BoolOp():
                return joined(_SIGNS[type(node.op)], terms(*node.values))
            case ast.IfExp():
                return apply("if", *terms(node.test, node.body, node.orelse))
            case ast.Compare(ops=[ast.In() | ast.NotIn() as sign], comparators=[options]):
                parts = terms(node.left, *_listed(options))
                if len(parts) < 2 or any(part.columns or part is MISSING for part in parts[1:]):
                    raise Misfit("after `in`, list values, as in ['I', 'II'].")
                return (
                    apply("not", apply("in", *parts)) if isinstance(sign, ast.NotIn) else apply("in", *parts)
                )
            case ast.Compare() if all(type(sign) in _SIGNS for sign in node.ops):
                parts = terms(node.left, *node.comparators)
                if MISSING in parts:
                    raise Misfit("to ask whether a value is missing, write `not known(NAME)`.")
                if len(parts) > 3:
                    raise Misfit("join these comparisons with `and`.")
                pairs = zip(node.ops, pairwise(parts), strict=True)
                return joined("and", [apply(_SIGNS[type(sign)], *pair) for sign, pair in pairs])
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                if name not in FUNCTIONS:
                    raise Misfit(
                        f"there is no function `{name}`. {self._habit() or nearest(name, FUNCTIONS)}"
                    )
                return _call(name, terms(*(each for argument in node.args for each in _listed(argument))))
        raise self._not_understood(self._span(node).start)

    def _name(self, name: str) -> Term:
        if name in self.forbidden:
            raise Misfit(f"it may not read `{name}`, {self.forbidden[name]}.")
        if name in self.columns:
            return kinds.column(name, self.columns[name])
        if name in _WORDS:
            return _WORDS[name]
        if any(name in column.levels for column in self.columns.values()):
            raise Misfit(f"a level needs quotation marks, as in '{name}'.")
        raise Misfit(f"`{name}` is not in [sources] or [variables]. {nearest(name, self.columns)}")

    def _span(self, node: ast.expr) -> slice:
        """Python counts bytes."""
        ends = node.col_offset, node.end_col_offset
        return slice(*(len(self._bytes[:end].decode(errors="ignore")) for end in ends))

    def _habit(self) -> str:
        return next((cure for habit, cure in _HABITS.items() if re.search(habit, self._bare)), "")

    def _not_understood(self, at: int) -> ValueError:
        for habit, cure in _HABITS.items():
            if found := re.search(habit, self._bare):
                return self._fault(f"this is not understood. {cure}", found.start())
        cure = "Check the brackets and signs. A name with spaces or signs goes in backticks: `heart rate`."
        return self._fault(f"this is not understood. {cure}", at)

    def _fault(self, message: str, at: int) -> ValueError:
        first = max(at - _SHOWN, 0)
        shown = "".join(letter if letter.isprintable() else "?" for letter in self.text[first : at + _SHOWN])
        return ValueError(f"{message}\n    {shown}\n    {' ' * (at - first)}^")


def _listed(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.List | ast.Tuple | ast.Set) else [node]


def _call(name: str, parts: list[Term]) -> Term:
    function = FUNCTIONS[name]
    if len(parts) < function.parts or (len(parts) > function.parts and not function.or_more):
        count = "one value" if function.parts == 1 else "two values" + " or more" * function.or_more
        raise Misfit(f"`{name}` takes {count}. It reads one row. For a patient's several rows, use `take`.")
    term = apply(name, *parts)
    cuts = term.parts[1:] if name == "band" else ()
    if any(cut.columns for cut in cuts) or not all(a.compute({}) < b.compute({}) for a, b in pairwise(cuts)):
        raise Misfit("the cuts of `band` must be rising numbers, as in band(age, 65, 80).")
    return term
