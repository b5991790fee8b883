"""Render a result with ParaView, as an image or a video.

Run it with pvpython, and where there is no display with: xvfb-run -a -s -noreset pvpython
"""

import argparse
import math
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from paraview import simple

VIDEO_SUFFIXES = {".ogv", ".avi"}
TEXT_COLOUR = [0.1, 0.1, 0.1]


def compute_value_range(source: Any, name: str, times: list[float]) -> tuple[float, float]:
    """Return the range over all `times`, so that one colour map serves every frame. A vector counts by its norm."""
    extremes: list[float] = []
    for time in times:
        source.UpdatePipeline(time)
        array = source.PointData[name]
        extremes += array.GetRange(-1 if array.GetNumberOfComponents() > 1 else 0)
    low, high = min(extremes), max(extremes)
    return low, high if high > low else low + 1


def create_filter(source: Any, name: str, value_span: float, arguments: argparse.Namespace) -> tuple[Any, bool]:
    """Return the pipeline to show, and whether it is 3-D. A line is always warped, and a volume is clipped."""
    bounds = source.GetDataInformation().GetBounds()
    extents = [bounds[2 * axis + 1] - bounds[2 * axis] for axis in range(3)]
    if extents[2] > 0:
        cut = simple.Clip(Input=source)
        cut.ClipType.Origin = [bounds[2 * axis] + extents[axis] / 2 for axis in range(3)]
        cut.ClipType.Normal = [0, -1, 0]
        return cut, True
    if extents[1] > 0 and not arguments.warp:
        return source, False
    warped = simple.WarpByScalar(Input=source, Scalars=["POINTS", name], ScaleFactor=0.4 * max(extents) / value_span)
    warped.UseNormal, warped.Normal = True, [0, 0, 1] if extents[1] > 0 else [0, 1, 0]
    return warped, extents[1] > 0


def set_colour_map(display: Any, view: Any, name: str, low: float, high: float) -> None:
    simple.ColorBy(display, ("POINTS", name))
    display.LineWidth, display.Ambient, display.Diffuse = 3, 0.35, 0.7
    table = simple.GetColorTransferFunction(name)
    table.ApplyPreset("Viridis (matplotlib)", True)
    table.AutomaticRescaleRangeMode = "Never"
    table.RescaleTransferFunction(low, high)
    table.NanColor = [1, 1, 1]
    display.SetScalarBarVisibility(view, True)
    bar = simple.GetScalarBar(table, view)
    bar.TitleColor = bar.LabelColor = TEXT_COLOUR
    bar.TitleFontSize = bar.LabelFontSize = bar.ScalarBarThickness = max(view.ViewSize[1] // 45, 8)
    bar.WindowLocation, bar.Position = "Any Location", [0.87, 0.2]
    bar.ScalarBarLength, bar.ComponentTitle, bar.RangeLabelFormat = 0.6, "", "%.3g"


def set_camera(view: Any, pipeline: Any, times: list[float], has_depth: bool) -> None:
    """Fit the view to the bounding box over all `times`."""
    boxes = []
    for time in times:
        pipeline.UpdatePipeline(time)
        boxes.append(pipeline.GetDataInformation().GetBounds())
    low, high = (
        [pick(box[2 * axis + end] for box in boxes) for axis in range(3)] for end, pick in enumerate((min, max))
    )
    centre, size = [(a + b) / 2 for a, b in zip(low, high, strict=True)], math.dist(low, high)
    direction = (0.9, -1.5, 1.0) if has_depth else (0, 0, 2)
    view.CameraFocalPoint, view.CameraViewUp = centre, [0, 0, 1] if has_depth else [0, 1, 0]
    view.CameraPosition = [c + size * d for c, d in zip(centre, direction, strict=True)]
    width, height = view.ViewSize
    planar_scale = 0.55 * max(high[1] - low[1], 1.4 * (high[0] - low[0]) * height / width)
    view.CameraParallelProjection, view.CameraParallelScale = True, 0.5 * size if has_depth else planar_scale


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path, help="PREFIX.xdmf")
    parser.add_argument("output", type=Path, help="a .png or .jpg of one time, or an .ogv or .avi of all")
    parser.add_argument("--show", metavar="NAME", help="an array, such as u or 'error u'; by default the first field")
    parser.add_argument("--time", type=float, help="by default the last")
    parser.add_argument("--warp", action="store_true", help="warp a plane by the values")
    parser.add_argument("--size", type=int, nargs=2, default=[960, 720], metavar=("WIDTH", "HEIGHT"))
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if arguments.result.suffix != ".xdmf" or not arguments.result.is_file():
        sys.exit(f"render.py: {arguments.result} is not the .xdmf file of a result")
    source = simple.OpenDataFile(str(arguments.result.resolve()))
    source.UpdatePipeline()
    names = [array.get("Name") for array in ElementTree.parse(arguments.result).iterfind(".//Attribute")]
    name = arguments.show or str(names[0])
    if name not in names:
        sys.exit(f"render.py: there is no '{name}'; the result has {', '.join(map(str, dict.fromkeys(names)))}")
    times = [float(time) for time in source.GetProperty("TimestepValues")] or [0.0]
    is_video = arguments.output.suffix in VIDEO_SUFFIXES
    if not is_video:
        times = [times[-1] if arguments.time is None else min(times, key=lambda time: abs(time - arguments.time))]
    low, high = compute_value_range(source, name, times)
    view = simple.CreateRenderView(ViewSize=arguments.size, OrientationAxesVisibility=False)
    view.UseColorPaletteForBackground, view.Background, view.ViewTime = False, [1, 1, 1], times[0]
    pipeline, has_depth = create_filter(source, name, high - low, arguments)
    set_colour_map(simple.Show(pipeline, view), view, name, low, high)
    paths = arguments.result.resolve().with_suffix(".paths.xdmf")
    if paths.is_file() and pipeline is source:
        lines = simple.Show(simple.OpenDataFile(str(paths)), view)
        lines.ColorArrayName, lines.AmbientColor, lines.Ambient, lines.Diffuse = ["POINTS", ""], [1, 1, 1], 1, 0
    simple.Render(view)
    set_camera(view, pipeline, times, has_depth)
    if is_video:
        simple.GetAnimationScene().UpdateAnimationUsingDataTimeSteps()
        simple.SaveAnimation(str(arguments.output), view, ImageResolution=arguments.size, FrameRate=10)
    else:
        simple.SaveScreenshot(str(arguments.output), view, ImageResolution=arguments.size)
