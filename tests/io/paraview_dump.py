"""Run under pvpython: opens each XDMF file named with each of ParaView's readers, and prints the datasets as JSON."""

import json
import sys

from paraview import simple

READERS = {"default": simple.OpenDataFile, "xdmf2": lambda path: simple.XDMFReader(FileNames=[path])}


def get_value(array, index):
    return array.GetValue(index) if array.GetNumberOfComponents() == 1 else array.GetTuple(index)


def read_dataset(reader, time):
    reader.UpdatePipeline(time)
    grid = reader.GetClientSideObject().GetOutputDataObject(0)
    data, points = grid.GetPointData(), range(grid.GetNumberOfPoints())
    arrays = [data.GetArray(i) for i in range(data.GetNumberOfArrays())]
    return {
        "time": time,
        "cells": grid.GetNumberOfCells(),
        "points": [grid.GetPoint(i) for i in points],
        "arrays": {array.GetName(): [get_value(array, i) for i in points] for array in arrays},
    }


def read_time_steps(reader):
    return [read_dataset(reader, time) for time in list(reader.TimestepValues) or [None]]


print(json.dumps({name: [read_time_steps(read(path)) for path in sys.argv[1:]] for name, read in READERS.items()}))
