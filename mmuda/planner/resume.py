"""Going on with a run from its stored config, on the same data, wherever that is now."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmuda.engine.resume import latest_whole_checkpoint
from mmuda.planner.data.profile import PROFILE
from mmuda.planner.data.target_labels import ROLE
from mmuda.planner.earlier_run import EarlierRun, require_same_choices
from mmuda.planner.plan import Plan
from mmuda.planner.request import Request, is_given
from mmuda.planner.stored_run import TRAINING_ROLES, StoredRun
from mmuda.planner.students import TEACHER
from mmuda.runs import migrations
from mmuda.runs.places import Places, label_places, places_of, record_places
from mmuda.runs.record import Sample, read_record
from mmuda.runs.results import BASELINE, read_json
from mmuda.utils.errors import UserError, some


def stored_run(run: Path) -> StoredRun:
    """As its last whole checkpoint has it."""
    found = latest_whole_checkpoint(run)
    if not (found and found[1]["meta"]):
        raise UserError(f"{run} has no checkpoint to resume. Give another --out.")
    return StoredRun.of(found[0], found[1]["meta"])


def resumed_plan(request: Request) -> Plan:
    """Refuse whatever differs from the run's start, and record any new place of its data.

    An option that is left out stays as it was.
    """
    request.model.admit()
    before, record = stored_run(request.out), read_record(request.out)
    require_same_choices(before, request.choices)
    options = record.options if record else migrations.options_of(before.settings)
    _require_same_options(request, options)
    places = _new_places(request, before)
    plan = plan_on_same_data(before, places, TRAINING_ROLES, request.trust_guesses)
    return request.applied_to(plan)


def plan_on_same_data(
    before: StoredRun, places: Places, roles: Sequence[str], trust_guesses: bool
) -> Plan:
    """Refuse any change in the images and labels of `roles`, and record the new `places`."""
    run, record = before.at(places), read_record(before.folder)
    findings = run.check((*roles, "val"), run.record.labelled, trust_guesses)
    for role in (role for role in roles if role in findings.profile.domains):
        if record:
            changes = [*_changes(record.of(role), findings.samples_of(role))]
        else:
            then = read_json(run.folder / PROFILE).get(role)
            moves = [] if role == ROLE else zip(before.places(role), run.places(role), strict=True)
            now = findings.profile.domains[role].to_dict()
            changes = [*migrations.changes_by_profile(then, now, moves)]
        if changes:
            findings.problems.insert(0, _refusal(run, role, changes))
    findings.refuse_problems()
    for folder in filter(Path.is_dir, (run.folder, run.folder / BASELINE)) if places else ():
        record_places(folder, places)
    return run.plan


def _require_same_options(request: Request, recorded: Mapping[str, Any]) -> None:
    changes = [
        f"{_flag(name)} was {_shown(recorded[name])}, and is {_shown(value)}"
        for name, value in request.fixed_options.items()
        if is_given(value) and name in recorded and _shown(value) != _shown(recorded[name])
    ]
    if changes:
        cure = "Leave these out to go on as it began, or give another --out."
        raise UserError(
            "\n  ".join([f"{request.out} was started with other options. {cure}", *changes])
        )


def _flag(name: str) -> str:
    return "--range" if name == "value_range" else f"--{name.replace('_', '-')}"


def _shown(value: Any) -> str:
    if not is_given(value):
        return "not given"
    if isinstance(value, list):
        return " ".join(map(_shown, value))
    return "given" if value is True else value if isinstance(value, str) else f"{value:.8g}"


def _new_places(request: Request, run: StoredRun) -> dict[str, list[str]]:
    places, out = places_of(**request.places), request.out
    option, other = "target_masks", "target_labels"
    if run.task != "segmentation":
        option, other = other, option
    if other in places:
        raise UserError(f"{out} is a run of {run.task}, so it takes no {_flag(other)}.")
    if option in places and not run.datasets(ROLE):
        raise UserError(
            f"{out} was started with no target labels. To add them, give --from {out} and another "
            "--out."
        )
    if "source" in places and not run.datasets("source"):
        raise UserError(f"{out} was started with no --source. Leave it out, or give another --out.")
    labels = [*map(Path, places.pop(option, ()))]
    if request.from_run:
        earlier = EarlierRun(request.from_run)
        start = Path(run.settings.get("load_from") or "")
        if run.plan.round == 1 or (start.exists() and not earlier.holds(start)):
            raise UserError(
                f"{out} was not started with --from {request.from_run}. Repeat its options, or "
                "give another --out."
            )
        if labels:
            labels = earlier.label_places(labels, run.at(places).places("target"))
    # A round also has the earlier rounds' labels, which its command does not name.
    if not set(labels) <= set(label_places(run.settings)):
        places[option] = [*map(str, labels)]
    return places


def _changes(before: Sequence[Sample], now: Sequence[Sample]) -> Iterator[str]:
    lost, new = _lacking(before, now), _lacking(now, before)
    relabelled = {sample.piece for sample in lost} & {sample.piece for sample in new}
    redone = {sample.path for sample in lost} & {sample.path for sample in new}
    others = [sample for sample in new if sample.piece not in relabelled]
    kinds = {
        "The labels of these have changed: {}.": [s for s in new if s.piece in relabelled],
        "The pixels of these have changed: {}.": [s for s in others if s.path in redone],
        "These are new: {}.": [s for s in others if s.path not in redone],
        "These are missing: {}.": [
            s for s in lost if not (s.piece in relabelled or s.path in redone)
        ],
    }
    for phrase, samples in kinds.items():
        if samples:
            yield phrase.format(some(dict.fromkeys(sample.path for sample in samples), 3))


def _lacking(samples: Sequence[Sample], others: Sequence[Sample]) -> list[Sample]:
    """Those of `samples` whose content is rarer in `others`."""
    spare = Counter(s.content for s in samples) - Counter(s.content for s in others)
    return [sample for sample in samples if sample.content in spare]


def _refusal(run: StoredRun, role: str, changes: Sequence[str]) -> str:
    option = "The labelled target" if role == ROLE else f"--{role}"
    cure = "Give what it was started on, wherever that is now, or give another --out."
    if role == ROLE and TEACHER not in run.settings:
        cure += f" Once it has finished, --from {run.folder} learns new labels in a short round."
    heading = f"{option} holds other images or labels than {run.folder} was started on."
    return " ".join([heading, *changes, cure])
