"""What the steps in `flex.txt` call: gradients, steps of optimizers, and ragged and sparse tensors."""

import contextlib
import itertools
import shutil

import tensorflow as tf

raw = tf.raw_ops
NUMBERS = itertools.count()
SETTINGS = dict(
    lr=0.1, alpha=0.1, momentum=0.9, rho=0.9, beta=0.8, beta1=0.9, beta2=0.99, beta1_power=0.8, beta2_power=0.9,
    epsilon=0.1, l1=0.01, l2=0.2, l2_shrinkage=0.1, lr_power=-0.5, global_step=2, sign_decay=0.9, logbase=1.0,
)  # fmt: skip
SLOTS = "var accum accum_update m v vhat mg ms mom linear gradient_accumulator gradient_squared_accumulator".split()


def grad(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(tf.sin(function(x)))
    return tf.convert_to_tensor(tape.gradient(loss, x))


def filter_grad(layer, x, kernel):
    return grad(lambda kernel: layer(x, kernel), tf.constant(kernel))


def after(*ops):
    return contextlib.nullcontext() if tf.executing_eagerly() else tf.control_dependencies(ops)


def changed(contents, change):
    """Puts `contents` in new variables, and gives the first of them after `change` of their handles."""
    handles = [raw.VarHandleOp(dtype=x.dtype, shape=x.shape, shared_name=f"v{next(NUMBERS)}") for x in contents]
    with after(*(raw.AssignVariableOp(resource=handle, value=x) for handle, x in zip(handles, contents, strict=True))):
        done = change(*handles)
    with after(done):
        return raw.ReadVariableOp(resource=handles[0], dtype=contents[0].dtype)


def save_with_variables(graph, inputs, results, folder):
    """A GraphDef cannot have variables. The outputs of a SavedModel are in the order of their names."""
    shutil.rmtree(folder, ignore_errors=True)
    with tf.compat.v1.Session(graph=graph) as session:
        outputs = {f"result_{number}": result for number, result in enumerate(results)}
        tf.compat.v1.saved_model.simple_save(session, str(folder), {x.op.name: x for x in inputs}, outputs)
    return str(folder)


def optimize(name, x, indices=None):
    """`x` after one step of an optimizer, on the rows `indices` if those are given."""
    op = getattr(raw, ("ResourceApply" if indices is None else "ResourceSparseApply") + name)
    parameters = op.__signature__.parameters
    slots = [slot for slot in parameters if slot in SLOTS]
    given = {key: value for key, value in SETTINGS.items() if key in parameters}
    given["delta" if "delta" in parameters else "grad"] = tf.sin(x if indices is None else tf.gather(x, indices))
    given |= {} if indices is None else {"indices": indices}
    contents = [x, *(tf.sigmoid(x) for _ in slots[1:])]
    return changed(contents, lambda *handles: op(**dict(zip(slots, handles, strict=True)), **given))


def update(name, x, **operands):
    handle_name = "resource" if "resource" in getattr(raw, name).__signature__.parameters else "ref"
    return changed([x], lambda handle: getattr(raw, name)(**{handle_name: handle}, **operands))


def regular(x):
    """Square matrices that are positive definite, and far from singular."""
    x = tf.tanh(x)
    return tf.matmul(x, x, transpose_b=True) + 2 * tf.eye(tf.shape(x)[-2])


def seed_of(x):
    return tf.stack([tf.size(x), tf.reduce_sum(tf.cast(x > 0.25, tf.int32))])


def key_counter(x):
    key, counter, algorithm = raw.StatelessRandomGetKeyCounterAlg(seed=seed_of(x))
    return dict(key=key, counter=counter, alg=algorithm)


def ragged(x):
    return tf.ragged.boolean_mask(x, x > -0.25)


def sparse(x):
    return tf.sparse.from_dense(tf.where(x > -0.25, x, 0.0))


def bins(x):
    return tf.cast(tf.minimum(tf.abs(x), 4.5), tf.int32)


# The steps reach these through the module, so that what is no tensor stays inside its line.
to_dense = tf.sparse.to_dense
