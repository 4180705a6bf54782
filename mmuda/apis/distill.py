"""`mmuda distill`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmuda.apis.conclusion import conclude
from mmuda.datasets.configs import dataset_configs
from mmuda.engine.launch import require_one_process
from mmuda.evaluation.probe import Probe
from mmuda.evaluation.selection import metrics_of
from mmuda.files import StrPath, write_json
from mmuda.models.feature_cache import sharing_features
from mmuda.planner.announcement import write_plan
from mmuda.planner.config import build_config
from mmuda.planner.data.target_labels import ROLE
from mmuda.planner.plan import Plan
from mmuda.planner.resume import plan_on_same_data, stored_run
from mmuda.planner.stored_run import StoredRun
from mmuda.planner.students import DIGEST, TEACHER, student_plan
from mmuda.planner.teacher_labels import agreement, checkpoint_digest, label_the_target, teacher_of
from mmuda.planner.training import train_plan
from mmuda.runs.choice import chosen_model
from mmuda.runs.places import Paths, Places, places_of
from mmuda.runs.record import RECORD, inherit_record
from mmuda.runs.results import RESULTS, TAUGHT, holds_training_run, read_results, results_of
from mmuda.runs.trained import Trained
from mmuda.runs.verdicts import shortfall
from mmuda.runs.work_folder import holding
from mmuda.utils.devices import on_device
from mmuda.utils.errors import UserError


def distill(
    run: StrPath,
    out: StrPath,
    *,
    backbone: str | None = None,
    resume: bool = False,
    device: str | None = None,
    moved: Mapping[str, Paths] | None = None,
    trust_guesses: bool = False,
    track: str | None = None,
    **train_options: Any,
) -> dict[str, Any]:
    """Teach a small network the run's predictions on its target, and any true labels that it has.

    Args:
        run: a work folder, whose chosen model teaches, or a checkpoint. It is only read.
        out: the student's work folder.
        backbone: "r18" or "mobilenetv3". By default a segmentor gets the first, and a classifier
            the second.
        moved: the `target`, `val` and other folders of `adapt`, if they have moved.
        trust_guesses: accept labels that are a model's untouched guesses.
        **train_options: `iters`, `seed` and the other options of `mmuda.train`.

    Returns:
        What is in the student's `results.json`. Under `teacher`, it has the teacher's scores
        and the student's `agreement` with it.

    Raises:
        UserError: if the run is unfinished or its data cannot be read, if a label would both
            train and score the student, or if `out` is in use or holds another run.

    Examples:
        >>> mmuda.distill("run", "small")
    """
    require_one_process("distill")
    out, chosen, places = Path(out), chosen_model(Path(run)), places_of(**moved or {})
    if out.resolve().is_relative_to((Path(run) if chosen.model else Path(run).parent).resolve()):
        raise UserError(f"`distill` leaves {run} as it is. Give an --out outside it.")
    with holding(out, "--out"), on_device(device), sharing_features(keep=True):
        print(chosen.sentence, flush=True)
        teacher = Probe(Trained(chosen.checkpoint, cached=True))
        teacher.trained.relocate(places)
        digest, labels = checkpoint_digest(chosen.checkpoint), out.resolve() / TAUGHT
        plan = student_plan(teacher.trained, digest, backbone, labels)
        if is_started := holds_training_run(out):
            if not resume:
                raise UserError(f"{out} already holds a run. Give another --out, or add --resume.")
            plan = _resumed_plan(out, plan.extras, places, trust_guesses)
        plan = replace(plan, options=train_options)
        cfg = build_config(plan)  # It refuses wrong options before the slow part.
        if not is_started:
            _check_and_record(teacher.trained, places, out, trust_guesses)
        label_the_target(teacher, digest, cfg, labels)
        if not is_started:
            write_plan(plan, out)
        results = train_plan(plan, out, track)
        student = Probe(Trained(out))
        results["teacher"] = {
            "checkpoint": str(chosen.checkpoint.resolve()),
            "digest": digest,
            "metrics": _teachers_metrics(teacher, student, is_rescored=bool(places)),
            "agreement": agreement(student, labels),
        }
        results["teacher"]["shortfall"] = shortfall(results)
        write_json(out / RESULTS, results)
        return conclude([student], rescore=False)


def _check_and_record(teacher: Trained, places: Places, out: Path, trust_guesses: bool) -> None:
    """The folders of labels may have changed since they trained and scored the teacher."""
    run = StoredRun.of(teacher.path, teacher.meta).at(places)
    if not run.has_own_folders:
        (out / RECORD).unlink(missing_ok=True)
        return
    findings = run.check((ROLE, "val"), run.record.labelled, trust_guesses)
    findings.refuse_problems()
    inherit_record(run.record, out, findings.samples_of(ROLE))


def _resumed_plan(
    out: Path, planned: Mapping[str, str], places: Places, trust_guesses: bool
) -> Plan:
    """The plan of the student in `out`, if it has the labels and teacher that it began with."""
    student = stored_run(out)
    cfg = student.settings
    if TEACHER not in cfg:
        raise UserError(f"{out} already holds a run that is no student. Give another --out.")
    key = DIGEST if DIGEST in cfg else TEACHER
    if cfg[key] != planned[key]:
        has_changed = cfg[TEACHER] == planned[TEACHER]
        raise UserError(
            f"{out} holds the student of another teacher, {cfg[TEACHER]}"
            f"{' as it was before it changed' if has_changed else ''}. Give that one to resume "
            "it, or give another --out."
        )
    folder = Path(str(student.plan.taught))
    is_moved = folder != out.resolve() / TAUGHT and not read_results(out)
    if is_moved and not (folder.is_dir() and teacher_of(folder) in (None, planned[DIGEST])):
        raise UserError(
            f"{out} was started as {folder.parent}, and reads its teacher's labels there. Move it "
            "back to resume it, or give another --out."
        )
    if not student.has_own_folders:
        return student.plan
    return plan_on_same_data(student, places, [ROLE], trust_guesses)


def _teachers_metrics(teacher: Probe, student: Probe, is_rescored: bool) -> dict[str, Any] | None:
    """On the student's validation labels, if the teacher has those."""
    places = [_val_places(probe) for probe in (teacher, student)]
    if not places[0] or places[0] != places[1]:
        return None
    stored = None if is_rescored else results_of(teacher.trained.path).get("metrics")
    return stored or metrics_of(teacher)


def _val_places(probe: Probe) -> list[list[Any]]:
    datasets = dataset_configs(probe.trained.stored("val_dataloader"))
    return [[dataset.get(key) for key in ("images", "masks", "domain")] for dataset in datasets]
