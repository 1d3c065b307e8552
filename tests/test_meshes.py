"""Replica groups by the axes of a mesh, which StableHLO has from version 1.16 on, are read as jaxlib writes them."""

import io

import pytest
from jax._src.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from saved_models import attempt

AXES = 'axes=[<name = "x", size = 4>, <name = "y", size = 1>]'
REFERENCES = '[#stablehlo.axis_ref<name = "x", sub_axis_info = (1)2>, #stablehlo.axis_ref<name = "y">]'
PROGRAM = """sdy.mesh @mesh = <["x"=4, "y"=1]>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %y = "stablehlo.collective_broadcast"(%x) {{replica_groups = {}}} : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}}"""


def plain_bytecode(module):
    module.operation.write_bytecode(file := io.BytesIO())
    return file.getvalue()


def portable_artifact(module):
    return stablehlo.serialize_portable_artifact(module, "1.16.0", True)


@pytest.mark.parametrize("serialize", [plain_bytecode, portable_artifact])
@pytest.mark.parametrize(
    "mesh",
    ["@mesh", f"#stablehlo.mesh<{AXES}>", f"#stablehlo.mesh<{AXES}, device_ids=dense<[3, 2, 1, 0]> : tensor<4xi64>>"],
)
def test_replica_groups_keep_their_text(litesmith, tmp_path, mesh, serialize):
    groups = f"#stablehlo.replica_group_mesh_axes<mesh = {mesh}, axes = {REFERENCES}>"
    with make_ir_context():
        (source := tmp_path / "model.mlirbc").write_bytes(serialize(ir.Module.parse(PROGRAM.format(groups))))
    done = attempt(litesmith, "opt", source)
    assert groups in done.stdout, done.stderr
