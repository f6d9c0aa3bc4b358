"""The commands, and how their errors reach the user."""

import itertools
import os
import shlex
import warnings
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import chanford as cf
from chanford.shell import results
from chanford.shell.options import Formatted, Input, Plot, Save, check_folder, with_input
from chanford.shell.tables import Format, note, show
from chanford.sources.output.destination import protect_inputs
from chanford.sources.system import messages
from chanford.sources.system.atomic_write import replacing
from chanford.sources.system.messages import message_of
from chanford.sources.system.optional import require

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")


Target = Annotated[str, Option("--y", metavar="NAME", help="The column to explain.")]
Categorical = Annotated[list[str] | None, Option(metavar="A,B", help="Columns to turn into dummies.")]
Intercept = Annotated[bool, Option(help="Whether to fit a constant too.")]
Measure = Literal[
    "cooks_distance",
    "leverage",
    "residuals",
    "standardized",
    "studentized",
    "press_residuals",
    "dffits",
    "covratio",
]


@app.callback(invoke_without_command=True)
def chanford(
    context: typer.Context,
    show_version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Means, covariance, least squares and influence for files of any size, in bounded memory."""
    if show_version:
        print("chanford", cf.__version__)
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(2)


@app.command()
@with_input
def describe(table: Input, form: Formatted = "table", save: Save = None) -> None:
    """The count, missing values, mean and standard deviation of each column."""
    variance = cf.Variance(nan_policy=table.nan or "omit").update(table.data, **table.reading())
    _report(variance, form, save, None)


@app.command()
@with_input
def cov(table: Input, form: Formatted = "table", save: Save = None, plot: Plot = None) -> None:
    """The covariance matrix. The plot shows the correlations."""
    _report(_covariance(table), form, save, plot)


@app.command()
@with_input
def corr(table: Input, form: Formatted = "table", save: Save = None, plot: Plot = None) -> None:
    """The correlation matrix."""
    _report(_covariance(table), form, save, plot, "corr")


@app.command()
@with_input
def ols(
    table: Input,
    y: Annotated[str | None, Option("--y", metavar="NAME", help="The column to explain.")] = None,
    formula: Annotated[
        str | None, Option(metavar="TEXT", help="In place of `--y`: a formula, which is run as code.")
    ] = None,
    absorb: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns whose levels are fixed effects.")
    ] = None,
    categorical: Categorical = None,
    intercept: Intercept = True,
    ridge: Annotated[
        float, Option(metavar="PENALTY", help="Adds PENALTY |coef|^2 to the sum of squares.")
    ] = 0.0,
    cov_type: Annotated[
        Literal["HC0", "HC1", "HC2", "HC3", "HAC"] | None, Option(help="Robust standard errors.")
    ] = None,
    maxlags: Annotated[int | None, Option(metavar="N", help="The lags that HAC allows for.")] = None,
    cluster: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns that group related rows.")
    ] = None,
    form: Formatted = "table",
    save: Save = None,
    plot: Plot = None,
) -> None:
    """A least squares fit of one column to the others. The plot shows its diagnostics."""
    if (y is None) == (formula is None):
        raise typer.BadParameter("give either --y or --formula")
    clusters, effects = table.names(cluster), table.names(absorb)
    if (formula or effects) and save:
        raise ValueError("--save holds a plain regression, so it cannot go with --formula or --absorb")
    given = {"cov_type": cov_type, "maxlags": maxlags, "cluster": clusters or None, "absorb": effects or None}
    errors: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    errors |= {"cluster": clusters[0]} if len(clusters) == 1 else {}
    if y is not None:
        fit = _fit(table, y, categorical, intercept, save, *clusters, *effects, ridge=ridge, **errors)
    else:
        chosen = {
            "columns": table.names(table.columns) or None,
            "categorical": table.names(categorical) or None,
        }
        arguments: dict[str, Any] = table.weighting() | chosen | errors
        _note_omitted(
            fit := cf.ols(table.data, formula, intercept, ridge, nan_policy=table.nan or "raise", **arguments)
        )
    show(results.coefficients(fit), form)
    if plot:
        _draw(plot, "diagnostics", fit, table.data, table.name(y))


@app.command()
@with_input
def influence(
    table: Input,
    y: Target,
    categorical: Categorical = None,
    intercept: Intercept = True,
    top: Annotated[int, Option(min=0, metavar="N", help="How many rows to show.")] = 10,
    by: Annotated[Measure, Option(help="The measure to rank them by.")] = "cooks_distance",
    keep: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns to show beside them, such as an id.")
    ] = None,
    out: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Write every row's measures to a .parquet, .csv or .npy file.",
            callback=check_folder,
        ),
    ] = None,
    form: Formatted = "table",
    save: Save = None,
    plot: Plot = None,
) -> None:
    """The rows that a least squares fit depends on most, numbered from 0."""
    protect_inputs(out, table.data.paths)  # before the work, not after
    kept = table.names(keep)
    table.data.expect_rereading()
    fit = _fit(table, y, categorical, intercept, save, *kept)
    measures = fit.influence(table.data, table.name(y), threads=table.threads)
    rows = measures.top(top, by, kept)
    if out:
        measures.save(out)
    show(results.influential_rows(rows), form)
    if plot:
        _draw(plot, "diagnostics", fit, table.data, table.name(y))


@app.command()
def merge(
    states: Annotated[list[str], Argument(metavar="STATE", help="Files from `--save` or `save`, in order.")],
    correlations: Annotated[bool, Option("--corr", help="Show a covariance as correlations.")] = False,
    form: Formatted = "table",
    save: Save = None,
    plot: Plot = None,
) -> None:
    """Merge saved states of one kind, and show the result for all their rows."""
    total = cf.load(states[0])
    for path in states[1:]:
        part = cf.load(path)
        try:
            total.merge(part)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} does not merge with {states[0]}: {error}") from error
    if (plot or correlations) and not isinstance(getattr(total, "current", total), cf.Covariance):
        raise ValueError(
            f"--plot and --corr need a Covariance, but {states[0]} holds a {type(total).__name__}"
        )
    _report(total, form, save, plot, "corr" if correlations else "cov")


def _covariance(table: Input) -> Any:
    covariance = cf.Covariance(nan_policy=table.nan or "raise")
    covariance.update(table.data, **table.reading())
    _note_omitted(covariance)
    return covariance


def _fit(
    table: Input,
    y: str,
    categorical: list[str] | None,
    intercept: bool,
    save: str | None,
    *others: Any,
    ridge: float = 0.0,
    **errors: Any,
) -> Any:
    """`others` are columns to leave out of X, and `errors` the arguments that choose standard errors."""
    target, policy, categoricals = table.name(y), table.nan or "raise", table.names(categorical)
    reading = table.reading(target, *others, categoricals=categoricals)
    reading["categorical"] = categoricals or None
    if save:
        regression = cf.Regression(intercept, nan_policy=policy).update(table.data, target, **reading)
        fit = regression.fit(ridge)
        if errors:
            fit = fit.with_cov(table.data, target, threads=table.threads, **errors)
        regression.save(save)
    else:
        fit = cf.ols(table.data, target, intercept, ridge, nan_policy=policy, **reading, **errors)
    _note_omitted(fit)
    return fit


def _note_omitted(result: Any) -> None:
    if count := result.n_omitted:
        note(f"omitted {count:,} row{'s' * (count != 1)} with missing values")


def _report(state: Any, form: Format, save: str | None, plot: str | None, statistic: str = "cov") -> None:
    accumulator = getattr(state, "current", state)  # of a window
    result = results.of_accumulator(accumulator, statistic)
    if save:
        state.save(save)
    show(result, form)
    if plot:
        _draw(plot, "correlation", accumulator)


def _draw(path: str, plot: str, *arguments: Any) -> None:
    require("matplotlib", "plot").use("agg")
    figure = getattr(require("chanford.plot", "plot"), plot)(*arguments)
    with replacing(path) as file:
        figure.savefig(file, format=os.path.splitext(path)[1][1:].lower() or "png", dpi=150)


def _in_shell_words(error: Any) -> str:
    """The library's advice names Python's arguments."""
    return "".join(part if isinstance(part, str) else _as_typed(part) for part in message_of(error).parts)


def _as_typed(option: messages.Option) -> str:
    name, value = option.name.removesuffix("_policy").replace("_", "-"), option.value
    if value is ... or isinstance(value, bool):
        return f"--{'no-' * (value is False)}{name}"
    return " ".join(
        f"--{name} {shlex.quote(str(each))}" for each in (value if isinstance(value, list) else [value])
    )


def _refuse_repeats(arguments: list[str]) -> None:
    """The parser would let the last of a repeated option win."""
    commands: Any = typer.main.get_command(app)
    if not arguments or (command := commands.commands.get(arguments[0])) is None:
        return
    options = {
        name: each for each in command.params for name in (*each.opts, *each.secondary_opts) if name[0] == "-"
    }
    seen, words = set(), itertools.takewhile("--".__ne__, arguments[1:])
    for word in words:
        if option := options.get(word.partition("=")[0]):
            if option.name in seen and not option.multiple:
                raise typer.BadParameter(f"{option.opts[0]} is given more than once, but takes one value")
            seen.add(option.name)
            if not (option.is_flag or "=" in word):
                next(words, None)


def run(arguments: list[str]) -> int:
    """Run a command line. Returns the exit status: 1 for bad input, and 2 for a bad command line."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {_in_shell_words(message)}")
        try:
            _refuse_repeats(arguments)
            return app(arguments, prog_name="chanford", standalone_mode=False) or 0
        except typer.TyperException as error:
            note(error.format_message())
            return error.exit_code
        except OSError as error:
            note(f"{error.filename}: {error.strerror}" if error.filename else error)
        except (ImportError, MemoryError, TypeError, ValueError) as error:
            note(_in_shell_words(error) or type(error).__name__)
    return 1
