"""The pass that starts a fit: its categorical columns, and the summary that suits its targets."""

from chanford.accumulators.arithmetic.projection import has_many_targets
from chanford.accumulators.columns.encoding import Encoding, encode
from chanford.accumulators.core.omissions import Omissions
from chanford.accumulators.least_squares.many_targets import chunk_trapezoid, reduce_targets
from chanford.accumulators.least_squares.passes import summarise_categoricals, summarise_triangle, weights_of
from chanford.accumulators.least_squares.trapezoid import Trapezoid
from chanford.accumulators.least_squares.triangle import Triangle
from chanford.sources import Source


def summarise_design(source: Source, intercept: bool) -> tuple[Triangle, Source, Encoding | None]:
    """For the rows of a fit: the triangle of its predictors and targets, their source, and its encoding."""
    if not (intercept or source.schema.width or source.categorical_names):
        raise ValueError("there is nothing to fit, with no columns and no intercept")
    source = (omissions := Omissions(source)).source
    source.watch(surely=False)
    encoding: Encoding | None
    is_dear = source.rows is None and not _has_many(source)
    if source.categorical_names and (is_dear or not source.repeatable):  # a pass is dear, or the last
        triangle, encoding = summarise_categoricals(source).design(source.schema, intercept)
        source = encoding.apply(source)
    else:
        source, encoding = encode(source, intercept)
        triangle = summarise_regression(source)
    omissions.warn_if_most(triangle.require_rows())
    return triangle, source, encoding


def summarise_regression(source: Source, fades: bool = False) -> Triangle:
    """`summarise_triangle`, or a trapezoid if the targets are many."""
    if source.categorical_names or not _has_many(source):
        return summarise_triangle(source, reflects=fades)
    summary = reduce_targets(source, chunk_trapezoid, Trapezoid.absorb)
    summary.weighted_by = weights_of(source)
    return summary


def _has_many(source: Source) -> bool:
    return has_many_targets(source.schema.width, source.width - source.schema.width)
