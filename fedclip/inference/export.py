"""Export to ONNX."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from fedclip.errors import FedclipError
from fedclip.files import write_file
from fedclip.models.model import Model
from fedclip.schema import to_plain


def export_onnx(model: Model, path: Path) -> None:
    """The graph takes `clips`, uint8 RGB of N × T × H × W × 3, and gives `logits`. Its metadata describes the model."""
    if path.suffix.lower() != ".onnx":
        raise FedclipError(f"{path} must end in .onnx")
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise FedclipError('export needs more packages; run: pip install "fedclip[onnx]"')
    clips = model.info.clips
    example = torch.zeros((2, clips.frames, clips.size, clips.size, 3), dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (example,),
            input_names=["clips"],
            output_names=["logits"],
            dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}],
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["fedclip"] = json.dumps(to_plain(model.info))
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    write_file(path, graph.SerializeToString())
