"""The predictor for a run, a checkpoint or an exported file."""

from pathlib import Path

from mmuda.deploy.base import BasePredictor
from mmuda.deploy.predictor import Predictor
from mmuda.runs.choice import Chosen, chosen_model
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError


def open_predictor(
    run: Path, device: str | None, tile: tuple[int, int] | None
) -> tuple[BasePredictor, Chosen]:
    """`tile` is a width and height."""
    tile = tile and (tile[1], tile[0])
    if run.suffix.lower() != ".onnx" or run.is_dir():
        chosen = chosen_model(run)
        return Predictor(Trained(chosen.checkpoint, device), tile), chosen
    if device not in (None, "cpu"):
        raise UserError(f"An ONNX file is run on the CPU. For --device {device}, give the run.")
    from mmuda.deploy.onnx_predictor import Exported, OnnxPredictor  # ONNX is slow to import.

    chosen = Chosen(run, None, "it was given by its path", f"Using the exported model {run}.")
    return OnnxPredictor(Exported(run), tile), chosen
