"""What a reader should know before believing the table."""

from collections import defaultdict
from collections.abc import Iterator

from rlexp.core.errors import some
from rlexp.run.code import differences
from rlexp.study.code_watch import describe
from rlexp.study.report.comparison import Comparison
from rlexp.study.report.groups import Group, Recipe, by_env
from rlexp.study.report.records import EVALUATION, PUBLISHED, STEPS, TRAINING
from rlexp.study.report.settings import ALGO, Baselines, differing_keys, short_key, shown
from rlexp.study.report.tasks import UNKNOWN
from rlexp.study.report.wording import counted, printable

ENOUGH_SEEDS = 5


def find_warnings(comparison: Comparison, baselines: Baselines) -> list[str]:
    found = [
        *_about_code(comparison),
        *_about_objects(comparison),
        *_about_other_tools(comparison),
        *_about_seeds(comparison),
        *_about_presets(comparison, baselines),
        *_about_fairness(comparison),
        *_about_pooling(comparison),
        *_about_curves(comparison),
    ]
    return [printable(text) for text in found]


def _names(groups: list[Group]) -> str:
    return some((group.label for group in groups), 3, "; ")


def _about_code(comparison: Comparison) -> Iterator[str]:
    runs = [run for run in comparison.runs if not run.tool]
    hashes = {run.folder: run.code for run in runs if run.code}
    found = list(differences(hashes))
    yield from (describe(name, camps) for name, camps in found[:3])
    if found[3:]:
        yield f"Also not the same in all runs: {some(name for name, _ in found[3:])}."
    if edited := {folder: names for folder, code in hashes.items() if (names := [n for n in code if len(code[n]) > 1])}:
        modules = some(name for names in edited.values() for name in names)
        yield f"{modules} changed part of the way through {some(edited)}, whose scores come from two versions."
    if hashes and (unknown := [run.folder for run in runs if run.code is None]):
        yield f"These have no record of their code, so it may differ from the others': {some(unknown)}."


def _about_objects(comparison: Comparison) -> Iterator[str]:
    """An object from Python goes by its name alone, which two lambdas or two instances share."""
    for table in comparison.environments:
        runs = [run for row in table.rows for run in row.all_runs]
        values: dict[tuple[str, object], set[str]] = defaultdict(set)
        for run in runs:
            for key in (key for key in run.summary if key.startswith("live_hashes.")):
                held = key.removeprefix("live_hashes.")
                values[held, run.summary.get(f"live_objects.{held.partition(' ')[0]}")].add(run.summary[key])
        if unlike := [held.replace(" ", "'s ", 1) for (held, _), hashes in values.items() if len(hashes) > 1]:
            yield (
                f"On {table.title}, objects from Python count as the same since they have one name, but they differ "
                f"in {some(unlike)}. If that matters, give each its own name, or pass what differs as env.kwargs."
            )


def _about_other_tools(comparison: Comparison) -> Iterator[str]:
    metrics, runs = comparison.metrics, comparison.runs
    shared = [name for name in (EVALUATION, TRAINING) if all(name in run.logged for run in runs)]
    for key, what, source_of in (("metric", "scores", metrics.score_source), ("curve", "curves", metrics.curve_source)):
        kinds: dict[str, list[Group]] = defaultdict(list)
        for table in comparison.environments:
            sources = [(source_of(run), row.group) for row in table.rows for run in row.all_runs]
            for source, group in sources if len({source for source, _ in sources}) > 1 else ():
                kinds[source].append(group)
        if kinds:
            titles = {name: metrics.title_of(name) for name in kinds}
            titles = {name: title.removeprefix("last ") for name, title in titles.items()} if key == "curve" else titles
            each = "; ".join(f"the {titles[name]} of {some(g.label for g in groups)}" for name, groups in kinds.items())
            remedy = f" Every run has {key}={shared[0]}, which compares like with like." if shared else ""
            if PUBLISHED in kinds:
                remedy = " If you know how a file's returns were measured, head them eval_return or train_return."
            caution = " Training returns include exploration." if TRAINING in kinds else ""
            yield f"Unlike {what} are compared: {each}.{caution}{remedy}"
    remedy = (
        "To say otherwise, put a log in a folder named after its environment, or give a CSV the column environment."
    )
    if assumed := [run for run in runs if run.env_is_assumed]:
        folders = some(run.folder for run in assumed)
        yield f"Taken to be on {assumed[0].env}, since they name no environment: {folders}. {remedy}"
    if len(comparison.environments) > 1 and (lost := [run.folder for run in runs if run.env == UNKNOWN]):
        yield f"Compared with no others, since they name no environment: {some(lost)}. {remedy}"
    if empty := [e.folder for e in comparison.left_out if e.state == "unrecognised" and e.folder in comparison.roots]:
        yield f"Nothing in {some(empty)} could be read as a run."


def _about_seeds(comparison: Comparison) -> Iterator[str]:
    """A search's trials are meant to have few seeds, and to be pruned. They get a warning of their own."""
    everyone = [row for table in comparison.environments for row in table.rows]
    rows = [row for row in everyone if not row.group.is_a_trial]
    if few := [row for row in rows if row.seeds[0] < ENOUGH_SEEDS]:
        who = "every group" if len(few) == len(everyone) else _names([row.group for row in few])
        yield (
            f"Too few seeds for {who}: as few as {min(row.seeds[0] for row in few)}. Below {ENOUGH_SEEDS} the "
            "intervals are far too narrow, and one seed gives none. Run 10 or more before concluding."
        )
    if repeats := sum(entry.state == "duplicate" for entry in comparison.left_out):
        yield f"Duplicated seeds: {counted(repeats, 'run')} left out for repeating another's settings and seed."
    if shared := [row.group for row in rows if row.seeds[0] < len(row.strata[0])]:
        yield f"Duplicated seeds in {_names(shared)}: runs that share a seed are not independent, but count as if so."
    if depleted := [row.group for row in rows if row.left_out]:
        yield (
            f"Some seeds of {_names(depleted)} have no score. If they failed by diverging, the others flatter "
            "their group."
        )
    if empty := [group for group in comparison.groups if not group.runs and not group.is_a_trial]:
        yield f"No run of {_names(empty)} has a score, so the tables leave it out."


def _about_presets(comparison: Comparison, baselines: Baselines) -> Iterator[str]:
    recipes = [recipe for group in comparison.groups if group.runs for recipe in group.recipes]
    found = {env: list(_preset_differences(rivals, baselines)) for env, rivals in sorted(by_env(recipes).items())}
    affected = [env for env in found if found[env]]
    for env in affected[:3]:
        yield (
            f"On {env}, presets alone make these settings differ: {some(found[env], 8, '; ')}. "
            "To compare like with like, set them yourself or use preset=none."
        )
    if affected[3:]:
        yield f"Presets make settings differ on {some(affected[3:])} as well. The page lists every group's settings."


def _preset_differences(rivals: list[Recipe], baselines: Baselines) -> Iterator[str]:
    """Keys on which algorithms would agree by default, and do not because a preset moved one of them."""
    if len({recipe.settings[ALGO] for recipe in rivals}) < 2:
        return
    known = [(recipe, baseline) for recipe in rivals if (baseline := recipe.baseline(baselines)) is not None]
    for key in differing_keys(recipe.settings for recipe in rivals):
        alike: dict[object, dict[object, object]] = defaultdict(dict)
        for recipe, baseline in known:
            value = recipe.settings.get(key)
            has_key = key in baseline.defaults or key in baseline.preset
            if has_key and key not in recipe.asked and value == baseline.preset.get(key, baseline.defaults.get(key)):
                alike[recipe.settings.get("preset"), baseline.defaults.get(key)][recipe.settings[ALGO]] = value
        for values in alike.values():
            if len(set(values.values())) > 1:
                yield f"{short_key(key)} ({some(f'{algo} {shown(value)}' for algo, value in values.items())})"


def _about_fairness(comparison: Comparison) -> Iterator[str]:
    mixed = {
        group: keys
        for group in comparison.groups
        for rivals in by_env(group.recipes).values()
        if (keys := differing_keys(recipe.settings for recipe in rivals))
    }
    if mixed:
        varied = some(short_key(key) for keys in mixed.values() for key in keys)
        yield f"group_by puts unlike runs together in {_names(list(mixed))}: they differ in {varied}."
    uneven = []
    for table in comparison.environments:
        steps = [run.summary["steps"] for row in table.rows for runs in row.runs.values() for run in runs]
        if min(steps) < 0.95 * max(steps) and not any("steps" in row.group.naming for row in table.rows):
            uneven.append(f"{table.title} ({min(steps):,} to {max(steps):,} steps)")
    if uneven:
        yield f"Runs trained for different lengths on {some(uneven)}. Each is scored where it ended."
    if any(run.is_a_trial for run in comparison.runs):
        yield "The best of a search's trials is partly the luckiest. Judge it by search=winner, on fresh seeds."
    devices = {str(run.summary.get("device")).partition(":")[0] for run in comparison.runs if "device" in run.summary}
    if len(devices) > 1:
        yield f"Runs used different devices ({some(sorted(devices))}), so their seconds do not compare algorithms."


def _about_pooling(comparison: Comparison) -> Iterator[str]:
    if comparison.pooled is None:
        if len(comparison.environments) > 1:
            yield "No group ran on every environment, so nothing is pooled. group_by= can join groups."
        elif comparison.options.reference and "optimality_gap" not in comparison.tables[0].rows[0].aggregates:
            yield f"reference= has no scores for {comparison.tables[0].title}, so there is no optimality gap."
        return
    pooled = {row.group for row in comparison.pooled.rows}
    if partial := [group for group in comparison.groups if group.runs and group not in pooled]:
        yield f"Not pooled, for lack of runs on some environment: {_names(partial)}."
    if lopsided := [row.group for row in comparison.pooled.rows if len(set(map(len, row.strata))) > 1]:
        yield f"In the pooled IQM of {_names(lopsided)}, environments with more runs weigh more."


def _about_curves(comparison: Comparison) -> Iterator[str]:
    damaged = [run for run in comparison.runs if run.progress_fault]
    for run in damaged[:5]:
        yield f"{run.folder} is scored, but is in no curve or threshold: its {run.progress_fault}."
    if damaged[5:]:
        yield f"Also with a damaged progress.csv: {some(run.folder for run in damaged[5:])}."
    metrics = comparison.metrics
    trained = [run for run in comparison.runs if not (run.progress_fault or run.is_an_evaluation)]
    if blank := [run.folder for run in trained if not metrics.curve(run, STEPS)]:
        yield f"In no curve or threshold, having logged no {metrics.curve_name}: {some(blank)}. Try another curve=."
