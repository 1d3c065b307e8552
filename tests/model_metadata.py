"""Writing and reading LiteRT's model metadata slot by slot, so that it may be odd or damaged.

A table is a dictionary from slots to strings, tables, lists of those, float32 arrays, or bytes as integers.
"""

import flatbuffers
import numpy as np
from flatbuffers.table import Table

NAME, SUBGRAPHS, MODEL_FILES = 0, 3, 6
INPUTS, OUTPUTS, OUTPUT_GROUPS = 2, 3, 8
PROCESS_UNITS, STATS, FILES = 4, 5, 6
MAX, MIN = 0, 1


def build(builder, value):
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [build(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    pointers = {slot: build(builder, field) for slot, field in value.items() if not isinstance(field, int)}
    builder.StartObject(max(value, default=0) + 1)
    for slot, field in value.items():
        if slot in pointers:
            builder.PrependUOffsetTRelativeSlot(slot, pointers[slot], 0)
        else:
            builder.PrependUint8Slot(slot, field, 0)
    return builder.EndObject()


def encode(root):
    builder = flatbuffers.Builder()
    builder.Finish(build(builder, root), b"M001")
    return bytes(builder.Output())


class View:
    def __init__(self, data, position=None):
        self.table = Table(data, int.from_bytes(data[:4], "little") if position is None else position)

    def field(self, slot):
        return self.table.Offset(4 + 2 * slot)

    def text(self, slot):
        return self.table.String(self.table.Pos + self.field(slot)).decode() if self.field(slot) else None

    def child(self, slot):
        return View(self.table.Bytes, self.table.Indirect(self.table.Pos + self.field(slot)))

    def floats(self, slot):
        return self.table.GetVectorAsNumpy(flatbuffers.number_types.Float32Flags, self.field(slot)).tolist()

    def children(self, slot):
        if not (field := self.field(slot)):
            return []
        start, count = self.table.Vector(field), self.table.VectorLen(field)
        return [View(self.table.Bytes, self.table.Indirect(start + 4 * index)) for index in range(count)]

    def names(self, slot):
        return [child.text(NAME) for child in self.children(slot)]
