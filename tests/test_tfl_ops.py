"""Each op in each element type: what `-tfl-runtime-verify` accepts, LiteRT runs, with our results."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from tfl_programs import DTYPES, Program, run_in_litert

PLAIN = 'fused_activation_function = "NONE"'
RELU6 = 'fused_activation_function = "RELU6"'
TANH = 'fused_activation_function = "TANH"'
WINDOW = f'{RELU6}, padding = "SAME", stride_h = 2, stride_w = 1'
CONV = f"{WINDOW}, dilation_h_factor = 1, dilation_w_factor = 2"
POOL = f"{WINDOW}, filter_height = 3, filter_width = 2"
VOLUME = f"{WINDOW}, stride_d = 1, dilation_d_factor = 1, dilation_h_factor = 1, dilation_w_factor = 1"
DENSE = f'{PLAIN}, keep_num_dims = true, weights_format = "DEFAULT"'
ASYMMETRIC = "asymmetric_quantize_inputs = true"
MASKS = "begin_mask = 1, end_mask = 0, ellipsis_mask = 0, new_axis_mask = 0, shrink_axis_mask = 2, offset = false"
GATES = "W[4,3] " * 4 + "W[4,4] " * 4 + "none " * 3 + "B[4] " * 4 + "none none "
RICH_GATES = "none " + "W[4,3] " * 3 + "none " + "W[4,5] " * 3 + "none W[4] W[4] none " + "B[4] " * 3 + "W[5,4] B[5] "
BOXES = "f32[40,4] f32[40] 30 0.2 0.5"


def each(names, signature, attrs=""):
    return [(name, signature, attrs) for name in names.split()]


# The integer kernels of these are followed bit for bit.
EXACT = [
    *each("add sub mul", "T[40,9] U[9] -> V[40,9]", RELU6),
    *each("squared_difference", "T[40,9] U[9] -> V[40,9]"),
    *each("maximum minimum", "T[4,9] T[9] -> T[4,9]"),
    *each("floor_div floor_mod right_shift bitwise_xor pow", "T[4,9] P[9] -> T[4,9]"),
    *each("atan2 add_n logical_and logical_or", "T[9] T[9] -> T[9]"),
    *each("equal not_equal less less_equal greater greater_equal", "T[4,9] T[9] -> i1[4,9]"),
    *each("relu relu6 relu_n1_to_1 relu_0_to_1", "T[300] -> U[300]"),
    ("leaky_relu", "T[300] -> U[300]", "alpha = 0.3"),
    *each("neg sign ceil floor round square sin cos logical_not zeros_like", "T[30] -> T[30]"),
    *each("real imag complex_abs", "T[5] -> f32[5]"),
    ("cast", "P[9] -> f32[9]", ""),
    ("cast", "i32[9] -> T[9]", ""),
    ("quantize", "f32[300] -> T[300]", "qtype = RESULT"),
    ("quantize", "T[300] -> U[300]", "qtype = RESULT"),
    ("dequantize", "T[30] -> f32[30]", ""),
    ("fake_quant", "T[30] -> T[30]", "min = -1.0, max = 2.5, num_bits = 6, narrow_range = false"),
    ("bucketize", "T[30] -> i32[30]", "boundaries = [-1.0, 0.0, 2.0]"),
    ("conv_2d", "T[2,7,6,4] W0[5,3,2,4] B[5] -> V[2,4,6,5]", CONV),
    ("conv_2d", "T[1,3,3,4] W0[6,3,2,2] B[6] -> V[1,2,3,6]", CONV),
    ("conv_2d", "T[1,3,3,400] W[5,3,2,400] B[5] -> V[1,2,3,5]", CONV),
    ("depthwise_conv_2d", "T[2,7,6,3] W3[1,3,2,6] B[6] -> V[2,4,6,6]", f"{CONV}, depth_multiplier = 2"),
    ("transpose_conv", "[2,8,6,5] W0[5,3,2,4] T[2,4,6,4] B[5] -> V[2,8,6,5]", WINDOW),
    ("conv_3d", "T[1,3,4,3,2] W[2,2,2,2,3] B[3] -> T[1,3,2,3,3]", VOLUME),
    ("conv_3d_transpose", "[1,3,4,3,3] W[2,2,2,3,2] T[1,3,2,3,2] B[3] -> T[1,3,4,3,3]", VOLUME),
    ("fully_connected", "T[3,20,8] W0[16,8] B[16] -> V[3,20,16]", DENSE),
    ("fully_connected", "T[60,8] W[16,8] none -> V[60,16]", f"{DENSE}, {ASYMMETRIC}"),
    ("batch_matmul", "T[2,20,3] U[2,9,3] -> V[2,20,9]", "adj_y = true"),
    ("batch_matmul", "T[2,20,8] W[8,9] -> V[2,20,9]", ASYMMETRIC),
    *each("average_pool_2d max_pool_2d l2_pool_2d", "T[2,7,6,3] -> T[2,4,6,3]", POOL),
    *each("sum mean", "T[30,3,4] [1] -> V[30,4]", "keep_dims = false"),
    *each("reduce_max reduce_min reduce_any reduce_all", "T[3,3,4] [0,2] -> T[1,3,1]", "keep_dims = true"),
    *each("arg_max arg_min", "T[3,5] 1 -> i64[3]"),
    ("cumsum", "T[3,5] 1 -> T[3,5]", "exclusive = true, reverse = true"),
    ("segment_sum", "T[4,2] [0,0,1,2] -> T[3,2]", ""),
    *[(f"unsorted_segment_{kind}", "T[4,2] [2,0,-1,2] 4 -> T[4,2]", "") for kind in ("sum", "prod", "max", "min")],
    ("topk_v2", "T[3,9] 4 -> T[3,4] i32[3,4]", ""),
    ("unique", "T[20] -> T[?] i32[20]", ""),
    ("where", "T[3,4] -> i64[?,2]", ""),
    ("non_max_suppression_v4", f"{BOXES} -> i32[30] i32[]", ""),
    ("non_max_suppression_v5", f"{BOXES} 0.3 -> i32[30] f32[30] i32[]", ""),
    ("select", "i1[3] T[3,4] T[3,4] -> T[3,4]", ""),
    ("select_v2", "i1[4] T[3,4] T[3,1] -> T[3,4]", ""),
    ("shape", "T[3,4] -> i64[2]", ""),
    ("rank", "T[3,4] -> i32[]", ""),
    ("reshape", "T[3,4] [2,-1] -> T[2,6]", ""),
    ("squeeze", "T[1,4,1] -> T[1,4]", "squeeze_dims = [2]"),
    ("expand_dims", "T[4] 0 -> T[1,4]", ""),
    ("transpose", "T[2,3,4] [2,0,1] -> T[4,2,3]", ""),
    ("broadcast_to", "T[3,1] [2,3,4] -> T[2,3,4]", ""),
    ("tile", "T[2,3] [2,1] -> T[4,3]", ""),
    ("fill", "[2,3] T[] -> T[2,3]", ""),
    ("concatenation", "T[2,3] T[2,1] -> T[2,4]", f"{PLAIN}, axis = 1"),
    ("pack", "T[3] T[3] -> T[3,2]", "axis = 1, values_count = 2"),
    ("unpack", "T[3,2] -> T[3] T[3]", "axis = 1, num = 2"),
    ("split", "1 T[3,4] -> T[3,2] T[3,2]", "num_splits = 2"),
    ("split_v", "T[3,4] [1,-1] 1 -> T[3,1] T[3,3]", "num_splits = 2"),
    ("slice", "T[3,4] [1,1] [-1,2] -> T[2,2]", ""),
    ("strided_slice", "T[5,4] [0,1] [0,2] [-2,1] -> T[2]", MASKS),
    ("dynamic_update_slice", "T[3,4] T[2,2] [5,1] -> T[3,4]", ""),
    ("gather", "T[3,4] [[3,0]] -> T[3,1,2]", "axis = 1"),
    ("gather_nd", "T[3,4] [[2],[0]] -> T[2,4]", ""),
    ("embedding_lookup", "[2,0] W0[3,4] -> f32[2,4]", ""),
    ("scatter_nd", "[[2],[0]] T[2,4] [3,4] -> T[3,4]", ""),
    ("sparse_to_dense", "[[0,1],[2,0]] [3,2] T[2] T[] -> T[3,2]", ""),
    ("one_hot", "[2,0,5] 3 T[] T[] -> T[3,3]", "axis = 0"),
    ("matrix_diag", "T[2,3] -> T[2,3,3]", ""),
    ("matrix_set_diag", "T[2,3,3] T[2,3] -> T[2,3,3]", ""),
    ("reverse_v2", "T[2,3,4] [1] -> T[2,3,4]", ""),
    ("reverse_sequence", "T[2,4] [3,2] -> T[2,4]", "seq_dim = 1, batch_dim = 0"),
    ("pad", "T[2,3] [[1,0],[0,2]] -> T[3,5]", ""),
    ("padv2", "T[2,3] [[1,0],[0,2]] T[] -> T[3,5]", ""),
    ("mirror_pad", "T[2,3] [[1,0],[0,2]] -> T[3,5]", "mode = #tfl<mirror_pad_attr SYMMETRIC>"),
    ("dilate", "T[2,3] [3,2] T[] -> T[4,5]", ""),
    ("resize_nearest_neighbor", "T[1,3,4,2] [5,3] -> T[1,5,3,2]", "align_corners = false, half_pixel_centers = true"),
    ("space_to_depth", "T[1,4,2,3] -> T[1,2,1,12]", "block_size = 2"),
    ("depth_to_space", "T[1,2,1,12] -> T[1,4,2,3]", "block_size = 2"),
    ("space_to_batch_nd", "T[1,3,2,3] [2,2] [[1,0],[0,0]] -> T[4,2,1,3]", ""),
    ("batch_to_space_nd", "T[4,2,1,3] [2,2] [[1,0],[0,0]] -> T[1,3,2,3]", ""),
    ("rfft2d", "T[2,3,5] [4,4] -> complex<f32>[2,4,3]", ""),
    ("local_response_normalization", "T[1,2,2,6] -> T[1,2,2,6]", "radius = 2, bias = 1.0, alpha = 0.5, beta = 0.7"),
]
# These have lookup tables or fixed-point series, which we follow to within one step.
APPROXIMATE = [
    ("div", "T[40,9] P[9] -> V[40,9]", PLAIN),
    ("prelu", "T[2,2,9,4] H[1,1,4] -> V[2,2,9,4]", ""),
    *each("abs elu gelu hard_swish exp", "T[300] -> V[300]"),
    ("gelu", "T[300] -> V[300]", "approximate = true"),
    *each("log sqrt rsqrt", "P[300] -> V[300]"),
    ("logistic", "T[300] -> S[300]", ""),
    ("tanh", "T[300] -> H[300]", ""),
    ("softmax", "T[30,7] -> S[30,7]", "beta = 0.5"),
    ("log_softmax", "T[30,7] -> L[30,7]", ""),
    ("l2_normalization", "T[30,7] -> H[30,7]", PLAIN),
    ("reduce_prod", "H[30,2] [1] -> H[30]", "keep_dims = false"),
    ("resize_bilinear", "T[1,3,4,2] [5,3] -> T[1,5,3,2]", "align_corners = false, half_pixel_centers = true"),
]
RECURRENT = [
    (
        "unidirectional_sequence_lstm",
        f"T[2,5,3] {GATES} Z[2,4] Z[2,4] {'none ' * 4} -> T[2,5,4]",
        f"{TANH}, time_major = false",
    ),
    (
        "unidirectional_sequence_lstm",
        f"T[5,2,3] {RICH_GATES} Z[2,5] Z[2,4] none B[4] B[4] B[4] -> T[5,2,5]",
        f"{TANH}, time_major = true, cell_clip = 0.2, proj_clip = 0.4",
    ),
    ("lstm", f"T[2,3] {GATES} Z[2,4] Z[2,4] {'none ' * 4} -> T[2,4]", TANH),
    (
        "bidirectional_sequence_lstm",
        f"T[5,2,3] {GATES * 2} {'Z[2,4] ' * 4} {'none ' * 9} -> T[5,2,8]",
        f"{TANH}, time_major = true, merge_outputs = true",
    ),
    ("rnn", "T[2,3] W[4,3] W[4,4] B[4] Z[2,4] -> T[2,4]", TANH),
    ("unidirectional_sequence_rnn", "T[2,5,3] W[4,3] W[4,4] B[4] Z[2,4] -> T[2,5,4]", f"{TANH}, time_major = false"),
    (
        "bidirectional_sequence_rnn",
        f"T[5,2,3] {'W[4,3] W[4,4] B[4] Z[2,4] ' * 2} none none none -> T[5,2,4] T[5,2,4]",
        f"{TANH}, time_major = true, merge_outputs = false",
    ),
    ("svdf", "T[2,3] W[4,3] W[4,5] B[2] Z[2,20] -> T[2,2]", f"{PLAIN}, rank = 2"),
]


def kinds_for(case):
    if case in RECURRENT or "f32[40" in case[1]:
        return ["f32"]
    if case[0] == "div":
        return ["f32", "i32", "qi16"]
    if case[0] == "embedding_lookup":
        return ["f32", "f32+qi8", "f32+qi4"]
    return [*DTYPES, *(["f32+qi8", "f32+qi4", "qi8+qi4", "qi16+qi4"] if "W" in case[1] else [])]


def check(litesmith, folder, case, kind):
    """Returns whether the verifier accepts the op."""
    program = Program(*case, kind)
    source, model, data, results = (folder / name for name in ("op.mlir", "op.tflite", "in.npz", "out.npz"))
    source.write_text(program.text())
    if subprocess.run([litesmith, "opt", source, "-tfl-runtime-verify"], capture_output=True).returncode:
        return False
    subprocess.run([litesmith, "translate", "--mlir-to-tflite-flatbuffer", source, "-o", model], check=True)
    # The reference kernels define integer rounding. In float, users run the optimized ones.
    kernels = OpResolverType.BUILTIN_REF if "q" in kind else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    expected = run_in_litert(model, program.inputs, kernels)
    np.savez(data, *program.inputs)
    subprocess.run([litesmith, "run", model, "--data", data, "-o", results], check=True)
    for ours, theirs in zip(np.load(results).values(), expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind in "fc":
            tolerance = 1e-2 if kind == "f16" else 1e-4
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=kind)
        else:
            steps = 0 if case in EXACT else 1
            np.testing.assert_allclose(ours.astype(np.int64), theirs.astype(np.int64), rtol=0, atol=steps, err_msg=kind)
    return True


@pytest.mark.parametrize("case", EXACT + APPROXIMATE + RECURRENT, ids=lambda case: case[0])
def test_op(litesmith, tmp_path, case):
    assert any([check(litesmith, tmp_path, case, kind) for kind in kinds_for(case)])
