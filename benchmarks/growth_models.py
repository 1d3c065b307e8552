"""Models of any size for the growth benchmark, as tfl ops in MLIR text. All weights are random."""

import numpy as np

# Narrow, as litesmith takes fewer samples for a model with many weights, which would flatter the growth.
WIDTH = 16
ROW = f"tensor<1x{WIDTH}xf32>"
INT, FLAG = "tensor<i32>", "tensor<i1>"
PLAIN = '{fused_activation_function = "NONE"}'


def function(name: str, inputs: list[str], lines: list[str], result: str, kind: str = ROW, attributes: str = "") -> str:
    arguments = ", ".join(f"{argument}: {kind}" for argument in inputs)
    return "\n".join(
        [f"func.func {name}({arguments}) -> {kind} {attributes} {{", *lines, f"return {result} : {kind}\n}}\n"]
    )


def dense(result: str, x: str, seed: int, gain: float = 1.0) -> list[str]:
    weights = np.random.default_rng(seed).standard_normal((WIDTH, WIDTH), np.float32) * np.float32(gain / WIDTH**0.5)
    matrix = f"tensor<{WIDTH}x{WIDTH}xf32>"
    options = '{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}'
    return [
        f'{result}_w = arith.constant dense<"0x{weights.tobytes().hex()}"> : {matrix}',
        f'{result}_b = "tfl.no_value"() {{value}} : () -> none',
        f'{result} = "tfl.fully_connected"({x}, {result}_w, {result}_b) {options} : ({ROW}, {matrix}, none) -> {ROW}',
    ]


def residual_layers(count: int) -> str:
    """Each block adds less the more there are, so that the values keep their size."""
    lines = []
    for n in range(count):
        lines.append(f'%t{n} = "tfl.tanh"(%x{n}) : ({ROW}) -> {ROW}')
        lines += dense(f"%d{n}", f"%t{n}", n, count**-0.5)
        lines.append(f"%x{n + 1} = tfl.add %x{n}, %d{n} {PLAIN} : {ROW}")
    return function("@main", ["%x0"], lines, f"%x{count}")


def signatures(count: int) -> str:
    """Half of them are equal, and come to share one function."""

    def signature(n: int) -> str:
        names = f'tf.entry_function = {{inputs = "x{n}", outputs = "y{n}"}}, tf_saved_model.exported_names = ["s{n}"]'
        factor = f"%factor = arith.constant dense<{2.0 + n % 2 * n}> : {ROW}"
        lines = [factor, f"%y = tfl.mul %x, %factor {PLAIN} : {ROW}"]
        return function(f"@s{n}", ["%x"], lines, "%y", ROW, f"attributes {{{names}}}")

    return "".join(map(signature, range(count)))


def sum_of_inputs(count: int) -> str:
    """All inputs are in use at once."""
    sums = ["%x0", *(f"%s{n}" for n in range(1, count))]
    lines = [f"{sums[n]} = tfl.add {sums[n - 1]}, %x{n} {PLAIN} : {ROW}" for n in range(1, count)]
    return function("@main", [f"%x{n}" for n in range(count)], lines, sums[-1])


def picture_layer(side: int) -> str:
    image = f"tensor<1x{side}x{side}x3xf32>"
    return function("@main", ["%x"], [f'%y = "tfl.tanh"(%x) : ({image}) -> {image}'], "%y", image)


def counting_loop(step: int, end: int) -> str:
    """A layer in `for (i = 0; i < end; i += step)`."""
    head = f"^bb0(%i: {INT}, %h: {ROW}):"
    numbers = {"%zero": 0, "%step": step, "%end": end}
    lines = [
        *(f"{name} = arith.constant dense<{number}> : {INT}" for name, number in numbers.items()),
        '%last:2 = "tfl.while"(%zero, %x) ({',
        head,
        f"%more = tfl.less(%i, %end) : ({INT}, {INT}) -> {FLAG}",
        f'"tfl.yield"(%more) : ({FLAG}) -> ()',
        "}, {",
        head,
        *dense("%d", "%h", 0),
        f'%next = "tfl.tanh"(%d) : ({ROW}) -> {ROW}',
        f"%j = tfl.add %i, %step {PLAIN} : {INT}",
        f'"tfl.yield"(%j, %next) : ({INT}, {ROW}) -> ()',
        f"}}) : ({INT}, {ROW}) -> ({INT}, {ROW})",
    ]
    return function("@main", ["%x"], lines, "%last#1")


def doubling_calls(depth: int, attributes: str = "") -> str:
    """Each function calls the next twice."""
    text = function(f"private @f{depth}", ["%x"], [f'%y = "tfl.tanh"(%x) : ({ROW}) -> {ROW}'], "%y")
    for n in range(depth):
        calls = [
            f"{y} = func.call @f{n + 1}({x}) {attributes} : ({ROW}) -> {ROW}" for x, y in [("%x", "%a"), ("%a", "%b")]
        ]
        text += function(f"private @f{n}" if n else "@main", ["%x"], calls, "%b")
    return text
