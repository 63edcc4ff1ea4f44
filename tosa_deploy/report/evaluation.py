"""How well one or two models do on a data set."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tosa_deploy.evaluation.assessment import Assessment, Scored
from tosa_deploy.evaluation.scores import Classification, Errors, real_values
from tosa_deploy.graph.values import slots
from tosa_deploy.report.differences import agreement_text, change_data, change_parts, errors_data, snr_text
from tosa_deploy.report.document import (
    Bar,
    Cell,
    Details,
    Document,
    Facts,
    Heading,
    Json,
    Mark,
    Note,
    Part,
    Table,
    counted,
    verdict_mark,
)

_USUAL_TOPS = (1, 3, 5)
_MOST_COLUMNS = 24
_MOST_ROWS = 20
_MOST_WRONG_SAMPLES = 200


def evaluation_document(
    assessment: Assessment,
    top_k: int | None = None,
    min_accuracy: float | None = None,
) -> Document:
    models, trial, names = assessment.models, assessment.trial, _short_names(assessment.models)
    facts: list[tuple[str, Cell]] = [
        ("samples", f"{trial.feeds[0].samples:,} from {trial.samples.source}"),
        ("device", assessment.device),
    ]
    if any(one.file.runnable.variables for one in models):
        facts.append(("state", "kept from sample to sample" if trial.stream else "reset before each sample"))
    parts: list[Part] = [Facts(facts), _score_table(models, names, top_k)]
    sample_names = trial.samples.files or range(trial.feeds[0].samples)
    for name, scored in zip(names, models, strict=True):
        parts += _class_parts(name, scored.score, sample_names, is_shown=scored is models[-1])
    if len(models) > 1:
        parts += change_parts(assessment, names)
    elif not trial.truths:
        parts += _ranges(models[0])
    is_enough = assessment.reaches(min_accuracy)
    first, *others = (_model_data(one, top_k) for one in models)
    data: Json = {
        **first,
        "device": assessment.device,
        "ok": is_enough,
        "samples": trial.feeds[0].samples,
        "task": trial.task,
        "min_accuracy": min_accuracy,
        "other": others[0] if others else None,
        **change_data(assessment),
    }
    summary = "; ".join(f"{name}: {score_text(one.score)}" for name, one in zip(names, models, strict=True))
    if not trial.truths:
        summary = (
            agreement_text(assessment, names)
            or f"ran {counted(trial.feeds[0].samples, 'sample')}; with --labels, they are also scored"
        )
    if min_accuracy is not None:
        summary += f", {'at or above' if is_enough else 'below'} the minimum of {min_accuracy:.2%}"
    verdict = Note(summary, None if min_accuracy is None else verdict_mark(is_enough))
    return Document(f"Evaluation of {' and '.join(names)}", parts, data, verdict)


def _short_names(models: Sequence[Scored]) -> list[str]:
    paths = [one.file.path for one in models]
    choices = [*([str(Path(*Path(path).parts[-depth:])) for path in paths] for depth in (1, 2)), paths]
    return next((names for names in choices if len(set(names)) == len(paths)), ["first", "second"])


def score_text(score: Classification | Errors | None) -> str:
    if isinstance(score, Classification):
        return f"{score.correct:,} of {score.labels.size:,} right ({score.accuracy:.2%})"
    return f"RMSE {score.rmse:.4g}, SNR {snr_text(score.snr_db)}" if score else ""


def score_data(score: Classification | Errors | None, top_k: int | None = None) -> Json:
    """The keys of the other task are null."""
    data: Json = dict.fromkeys(("accuracy", "correct", "interval", "top_k", "classes", "confusion"))
    if isinstance(score, Classification):
        data |= {"accuracy": score.accuracy, "correct": score.correct, "interval": list(score.interval)}
        data |= {"top_k": {str(k): score.top(k) for k in _tops(score, top_k)}, "classes": list(score.classes)}
        data["confusion"] = None if score.confusion is None else score.confusion.tolist()
    return data | errors_data(score if isinstance(score, Errors) else None)


def _model_data(scored: Scored, top_k: int | None) -> Json:
    output = scored.truth.output.name if scored.truth else None
    return {
        "model": scored.file.path,
        "output": output,
        **score_data(scored.score, top_k),
        "costs": scored.costs,
    }


def _tops(score: Classification, top_k: int | None) -> list[int]:
    usual = [k for k in _USUAL_TOPS if k < len(score.classes)]
    return sorted({1, *usual, top_k or 1}) if score.has_ranks else [1]


def _score_table(models: Sequence[Scored], names: Sequence[str], top_k: int | None) -> Table:
    rows: list[dict[str, Cell]] = []
    for name, score in zip(names, (one.score for one in models), strict=True):
        if isinstance(score, Classification):
            row: dict[str, Cell] = {"accuracy": Bar(f"{score.accuracy:.2%}", score.accuracy)}
            row |= {"95% interval": "{:.1%} to {:.1%}".format(*score.interval), "right": score.correct}
            rows.append(
                {"model": name, **row, **{f"top {k}": f"{score.top(k):.2%}" for k in _tops(score, top_k)[1:]}}
            )
        elif score:
            errors = {"RMSE": score.rmse, "mean error": score.mean_error, "max error": score.max_error}
            shown = {title: f"{value:.4g}" for title, value in errors.items()}
            rows.append({"model": name, **shown, "SNR": snr_text(score.snr_db)})
    columns = list(dict.fromkeys(title for row in rows for title in row))
    return Table(columns, [[row.get(title, "") for title in columns] for row in rows])


def _class_parts(name: str, score: object, samples: Sequence[object], is_shown: bool) -> Iterator[Part]:
    if not isinstance(score, Classification) or score.confusion is None:
        return
    if len(score.classes) <= _MOST_COLUMNS:
        title, table = f"Confusion of {name}: labels down, predictions across", _confusion_table(score)
    else:
        title, table = f"Commonest mistakes of {name}", _mistake_table(score)
    yield from (Heading(title), table) if is_shown else (Details(title, [table]),)
    per_sample, rows = score.labels.size // len(samples), []
    for index in np.flatnonzero(score.ranks)[:_MOST_WRONG_SAMPLES].tolist():
        guess, sample = int(score.predictions[index]), str(samples[index // per_sample])
        guessed = score.classes[guess] if 0 <= guess < len(score.classes) else "none"
        rows.append([sample, score.classes[score.labels[index]], guessed])
    if rows:
        is_all = len(rows) + score.correct == score.labels.size
        summary = f"{'The' if is_all else 'The first'} samples that {name} gets wrong"
        yield Details(summary, [Table(("sample", "label", "prediction"), rows)])


def _confusion_table(score: Classification) -> Table:
    assert score.confusion is not None
    rows: list[list[Cell]] = []
    totals = np.bincount(score.labels, minlength=len(score.classes)).tolist()
    for label, (counts, total) in enumerate(zip(score.confusion.tolist(), totals, strict=True)):
        cells: list[Cell] = [
            Mark(
                f"{count:,}" if count else ".", "muted" if not count else "good" if label == guess else "bad"
            )
            for guess, count in enumerate(counts)
        ]
        recall = Bar(f"{counts[label] / total:.1%}", counts[label] / total) if total else ""
        rows.append([score.classes[label], *cells, recall])
    return Table(("", *score.classes, "recall"), rows, right_from=1)


def _mistake_table(score: Classification) -> Table:
    assert score.confusion is not None
    wrong = score.confusion - np.diag(np.diag(score.confusion))
    labels, guesses = np.nonzero(wrong)
    order = np.argsort(-wrong[labels, guesses], kind="stable")[:_MOST_ROWS]
    pairs = zip(labels[order], guesses[order], strict=True)
    rows = [(score.classes[label], score.classes[guess], int(wrong[label, guess])) for label, guess in pairs]
    return Table(("label", "prediction", "samples"), rows)


def _ranges(scored: Scored) -> Iterator[Part]:
    rows = []
    for tensor in slots(scored.file.runnable.outputs):
        values = real_values(tensor, scored.outputs[tensor.name])
        with np.errstate(all="ignore"):
            rows.append([tensor.name, *(f"{one:.4g}" for one in (values.min(), values.mean(), values.max()))])
    yield Table(("output", "least", "mean", "most"), rows, right_from=1)
