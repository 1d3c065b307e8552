"""Small Keras models that between them hold every layer and operation that is read from a file.

A case is a function of the `keras` module and its inputs. Its defaults are the inputs' values.
"""

import inspect

import numpy as np
import tensorflow as tf
from saved_models import noise

ROWS, OTHER_ROWS, IMAGE, VOLUME = noise(2, 7, 6), noise(2, 5, 6), noise(2, 9, 10, 4), noise(2, 4, 5, 6, 3)
VECTOR, SOUND = noise(2, 6), noise(2, 200)
IDS = np.int32([[3, 1, 0, 2, 0, 0, 0], [0, 5, 7, 1, 2, 6, 4]])
OTHER_IDS = np.int32([[0, 1, 4, 2, 8, 0, 0], [0, 0, 7, 0, 2, 6, 0]])
FIRST = {"data_format": "channels_first"}

CASES = {}


def case(*versions, dynamic=()):
    """Axes in `dynamic` get no size."""

    def register(function):
        CASES[function.__name__] = function, versions, dynamic
        return function

    return register


def build(k, name):
    """The model of a case, and its inputs."""
    function, _, dynamic = CASES[name]
    values = [parameter.default for parameter in list(inspect.signature(function).parameters.values())[1:]]
    shapes = [[None if axis in dynamic else size for axis, size in enumerate(x.shape)][1:] for x in values]
    inputs = [k.Input(shape, dtype=x.dtype.name) for shape, x in zip(shapes, values, strict=True)]
    return k.Model(inputs if len(inputs) > 1 else inputs[0], tf.nest.flatten(function(k, *inputs))), values


def embedded(k, ids, width=4):
    return k.layers.Embedding(9, width, mask_zero=True)(ids)


@case(2, 3)
def activations(k, x=ROWS):
    L = k.layers
    names = "relu elu selu gelu swish mish softplus softsign hard_sigmoid exponential softmax sigmoid tanh".split()
    layers = [L.ReLU(1.0, 0.2, 0.3), L.ReLU(6.0), L.ReLU(threshold=0.5), L.ReLU(negative_slope=0.1), L.ELU(0.5)]
    layers += [L.LeakyReLU(0.1), L.PReLU(), L.PReLU(shared_axes=[1]), L.Softmax(1), L.Softmax([1, 2])]
    return [layer(x * 3.0) for layer in [*map(L.Activation, names), *layers, L.Dense(3, L.LeakyReLU(0.4))]]


@case(3)
def newer_activations(k, x=ROWS):
    names = "relu6 leaky_relu celu hard_silu sparse_sigmoid log_sigmoid hard_tanh tanh_shrink soft_shrink hard_shrink"
    names += " sparse_plus squareplus glu log_softmax sparsemax"
    return [k.layers.Activation(name)(x * 3.0) for name in names.split()]


@case(2, 3)
def dense_layers(k, x=ROWS):
    L = k.layers
    return [
        L.Dense(3, use_bias=False)(x),
        L.EinsumDense("abc,cde->abde", (7, 2, 3), "relu", "de")(x),
        L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="d")(x),
        L.EinsumDense("...x,xy->...y", 4, bias_axes="y")(x),
        L.EinsumDense("ab...,bc->ac...", 4, bias_axes="c")(x),
        L.TimeDistributed(k.Sequential([L.Dense(4), L.BatchNormalization()]))(x),
    ]


@case(3)
def newer_dense_layers(k, x=ROWS, ids=IDS):
    L = k.layers
    tied, untied = L.ReversibleEmbedding(9, 6), L.ReversibleEmbedding(9, 6, tie_weights=False, logit_soft_cap=2.0)
    both_ways = [layer(layer(ids) + x, reverse=True) for layer in (tied, untied)]
    spectral = L.SpectralNormalization(L.Dense(2))(x)
    return [L.TernaryDense(3)(x), L.TernaryDense(3, threshold=0.2)(x), L.RMSNormalization()(x), *both_ways, spectral]


@case(2, 3, dynamic=(1,))
def sequences_of_any_length(k, x=ROWS):
    L = k.layers
    layers = [L.Conv1D(4, 3, padding="causal", dilation_rate=2), L.Conv1D(4, 2, 2, "same", activation="relu")]
    layers += [L.SeparableConv1D(4, 3, depth_multiplier=2), L.DepthwiseConv1D(3, 2), L.Conv1DTranspose(4, 3, 2, "same")]
    layers += [L.MaxPool1D(3, 2, "same"), L.AveragePooling1D(2), L.GlobalMaxPool1D(), L.UpSampling1D(3)]
    layers += [L.Cropping1D((1, 2)), L.ZeroPadding1D((2, 0)), L.Reshape((-1, 3)), L.TimeDistributed(L.Dense(2))]
    return [layer(x) for layer in layers]


@case(2, 3, dynamic=(1, 2))
def images_of_any_size(k, x=IMAGE):
    L = k.layers
    layers = [L.Conv2D(6, 3, 2, "same"), L.Conv2D(2, (2, 3), dilation_rate=2), L.DepthwiseConv2D(3, depth_multiplier=2)]
    layers += [L.SeparableConv2D(4, 3, 2, "same"), L.Conv2DTranspose(3, 4, 3), L.Conv2DTranspose(3, 3, 2, "same")]
    layers += [L.MaxPool2D(), L.AveragePooling2D(3, 2, "same"), L.GlobalAveragePooling2D(keepdims=True)]
    layers += [L.UpSampling2D((2, 3)), L.UpSampling2D(interpolation="bilinear"), L.Cropping2D(((1, 0), (2, 1)))]
    layers += [L.Resizing(6, 5), L.Resizing(4, 8, crop_to_aspect_ratio=True), L.GroupNormalization(2)]
    return [layer(x) for layer in layers]


@case(2, 3)
def convolutions(k, x=IMAGE, volume=VOLUME):
    L = k.layers
    layers = [L.Conv2D(6, 3, groups=2), L.Conv2D(4, 3, groups=4), L.Conv2D(8, 3, padding="same", groups=4)]
    layers += [L.Conv2DTranspose(2, 2, 3), L.Conv2DTranspose(2, 3, dilation_rate=2)]
    layers += [L.Conv2DTranspose(2, 3, 2, padding, output_padding=1) for padding in ("same", "valid")]
    deep = [L.Conv3D(4, 2, padding="same"), L.Conv3DTranspose(2, 3, 2, "same"), L.MaxPool3D(), L.UpSampling3D(2)]
    deep += [L.AveragePooling3D(2, padding="same"), L.GlobalMaxPool3D(), L.ZeroPadding3D(1), L.Cropping3D(1)]
    return [layer(x) for layer in layers] + [layer(volume) for layer in deep]


@case(3)
def channels_first(k, x=IMAGE, rows=ROWS):
    L = k.layers
    layers = [L.Conv2D(3, 2, activation="softmax", **FIRST), L.DepthwiseConv2D(2, **FIRST), L.MaxPool2D(**FIRST)]
    layers += [L.GlobalAveragePooling2D(**FIRST), L.ZeroPadding2D(1, **FIRST), L.UpSampling2D(**FIRST)]
    layers += [L.Flatten(**FIRST), L.Cropping2D(1, **FIRST), L.Resizing(3, 5, **FIRST), L.CenterCrop(4, 2, **FIRST)]
    return [layer(x) for layer in layers] + [L.Conv1D(2, 3, **FIRST)(rows), L.AveragePooling1D(2, **FIRST)(rows)]


@case(3)
def adaptive_pools(k, x=IMAGE, rows=ROWS):
    L = k.layers
    layers = [L.AdaptiveAveragePooling2D((3, 5)), L.AdaptiveAveragePooling2D(4), L.AdaptiveMaxPooling2D((2, 7))]
    return [layer(x) for layer in layers] + [L.AdaptiveMaxPooling1D(3)(rows), L.AdaptiveAveragePooling1D(5)(rows)]


@case(2, 3)
def normalizations(k, x=IMAGE):
    L = k.layers
    adapted = L.Normalization(axis=(2, 3))
    adapted.adapt(noise(8, 9, 10, 4) * 2 + 1)
    layers = [L.BatchNormalization(scale=False), L.BatchNormalization(1, center=False), L.LayerNormalization((2, 3))]
    layers += [L.LayerNormalization(1, center=False), L.GroupNormalization(-1), L.GroupNormalization(3, axis=1)]
    layers += [L.UnitNormalization(), L.UnitNormalization((1, 2)), adapted, L.Rescaling([1, 2, 3, 4.0], -1)]
    layers += [L.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 0]), L.BatchNormalization(renorm=True)]
    return [layer(x) for layer in [*layers, L.Normalization(axis=None, mean=2.0, variance=3.0, invert=True)]]


@case(2, 3)
def merges(k, x=ROWS, vector=VECTOR):
    L = k.layers
    y = L.Dense(6)(x)
    merged = [m()([x, y, vector]) for m in (L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum)]
    products = [L.Dot(2, normalize=True)([x, y]), L.Dot((2, 1))([x, vector]), L.Dot(-1)([vector, vector])]
    moved = [L.RepeatVector(2)(vector), L.Permute((2, 1))(x), L.Flatten()(x), L.Concatenate(1)([x, y])]
    return [*merged, L.Subtract()([x, y]), *products, *moved]


@case(2, 3)
def resizing(k, x=IMAGE):
    L = k.layers
    layers = [L.Resizing(13, 7, method) for method in ("nearest", "bicubic", "lanczos3")]
    return [layer(x) for layer in [*layers, L.CenterCrop(5, 5), L.CenterCrop(12, 6), L.RandomCrop(9, 10)]]


@case(3)
def newer_preprocessing(k, x=IMAGE, sound=SOUND):
    L = k.layers
    layers = [L.Resizing(4, 5, antialias=True), L.Resizing(6, 3, pad_to_aspect_ratio=True, fill_value=2)]
    layers += [L.AutoContrast((-4, 4)), L.Pipeline([L.Rescaling(2.0), L.RandomFlip(), L.Dense(2)]), L.Solarization()]
    stereo = L.Reshape((100, 2))(sound)
    spectra = [L.STFTSpectrogram(mode, 16, 8)(stereo) for mode in ("log", "psd", "stft")]
    spectra += [L.STFTSpectrogram("magnitude", 12, padding="same", expand_dims=True)(stereo)]
    mels = [L.MelSpectrogram(64, 16, 50, num_mel_bins=8), L.MelSpectrogram(32, 8, 31, "hamming", 8000, 4, mag_exp=1.0)]
    return [layer(x) for layer in layers] + spectra + [layer(sound) for layer in mels]


@case(2, 3)
def categories(k, x=VECTOR, ids=IDS):
    L = k.layers
    bins = [L.Discretization([-1.0, 0.0, 0.5], output_mode=mode)(x) for mode in ("int", "count")]
    codes = [L.CategoryEncoding(9, mode)(ids) for mode in ("multi_hot", "count")]
    return [*bins, *codes, L.CategoryEncoding(9, "one_hot")(ids[:, :1])]


@case(2, 3)
def normalized_by_the_batch(k, x=IMAGE):
    layers = [
        k.layers.BatchNormalization(),
        k.layers.BatchNormalization(1),
        k.layers.BatchNormalization(trainable=False),
    ]
    return [layer(x, training=True) for layer in layers]


@case(2, 3)
def training_only(k, x=IMAGE):
    L = k.layers
    layers = [L.Dropout(0.5), L.SpatialDropout2D(0.5), L.GaussianNoise(1.0), L.GaussianDropout(0.5), L.RandomFlip()]
    layers += [L.RandomRotation(0.2), L.RandomZoom(0.2), L.RandomContrast(0.5), L.ActivityRegularization(0.1)]
    return k.Sequential([L.Dense(3), *layers, L.Identity(), L.Dense(2)])(x)


@case(2, 3, dynamic=(1,))
def recurrent_layers(k, x=ROWS):
    L = k.layers
    sequence, *states = L.LSTM(4, return_sequences=True, return_state=True, go_backwards=True)(x)
    layers = [L.SimpleRNN(3, "relu", return_sequences=True), L.GRU(3), L.GRU(3, reset_after=False, use_bias=False)]
    layers += [L.LSTM(3, recurrent_activation="hard_sigmoid"), L.RNN([L.LSTMCell(4), L.GRUCell(3)], return_state=True)]
    layers += [L.Bidirectional(L.GRU(2, return_sequences=True), "sum"), L.Bidirectional(L.LSTM(2), None)]
    return [sequence, L.LSTM(4)(x, initial_state=states), *(layer(x) for layer in layers)]


@case(2, 3)
def convolutional_lstm(k, x=VOLUME, image=IMAGE):
    L = k.layers
    wide = L.ConvLSTM2D(2, 3, padding="same", return_sequences=True)
    return [wide(x), L.ConvLSTM2D(2, 2, 2, return_state=True)(x), L.ConvLSTM1D(2, 3, go_backwards=True)(image)]


@case(2, 3)
def masked_recurrent_layers(k, ids=IDS, state=VECTOR):
    L = k.layers
    x = embedded(k, ids)
    first = L.GRU(3, return_sequences=True)(x)
    return [
        first,
        L.SimpleRNN(2)(first),
        L.Bidirectional(L.LSTM(2, return_sequences=True))(x),
        L.SimpleRNN(2, zero_output_for_mask=True)(x),
        L.SimpleRNN(6, return_sequences=True)(x, initial_state=state),
        L.SimpleRNN(6, return_sequences=True, go_backwards=True)(x, initial_state=state, mask=ids > 0),
    ]


@case(2, 3)
def masks_through_layers(k, ids=IDS, other_ids=OTHER_IDS, rows=ROWS):
    L = k.layers
    x, y = embedded(k, ids, 6), embedded(k, other_ids, 6)
    merges = (L.Add, L.Multiply, L.Maximum, L.Concatenate)
    merged = [merge()([x, other]) for merge in merges for other in (y, rows)]
    layers = [L.Dense(2), L.Dropout(0.5), L.LayerNormalization(), L.Conv1D(2, 1), L.Rescaling(2.0, 1.0)]
    layers += [L.TimeDistributed(L.Dense(2)), k.Sequential([L.Dense(3), L.ReLU()])]
    masked = L.Masking()(L.ReLU()(rows[:, :, :1]))
    return [L.GlobalAveragePooling1D()(z) for z in [*merged, *(layer(x) for layer in layers), masked, x + 1.0]]


@case(2, 3, dynamic=(1,))
def attention(k, x=ROWS, memory=OTHER_ROWS):
    L = k.layers
    return [
        L.Attention(use_scale=True)([x, memory], return_attention_scores=True),
        L.Attention(score_mode="concat", use_scale=True)([x, x, L.Dense(6)(x)], use_causal_mask=True),
        L.AdditiveAttention()([x, memory]),
        L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True),
        L.MultiHeadAttention(2, 3, 5, use_bias=False, output_shape=(4,))(x, memory, return_attention_scores=True),
    ]


@case(2, 3)
def masked_attention(k, ids=IDS, other_ids=OTHER_IDS, image=IMAGE):
    L = k.layers
    x, y, z = embedded(k, ids), embedded(k, other_ids), embedded(k, ids)
    block = L.Add()([z, L.MultiHeadAttention(2, 3, dropout=0.1)(z, z, use_causal_mask=True)])
    return [
        L.Attention()([embedded(k, ids), embedded(k, other_ids)], use_causal_mask=True),
        L.GlobalAveragePooling1D()(L.MultiHeadAttention(2, 3)(x, y)),
        L.GlobalAveragePooling1D()(block),
        L.MultiHeadAttention(2, 2)(image, image),
        L.MultiHeadAttention(2, 2, attention_axes=(2,))(image, image),
    ]


@case(3)
def newer_attention(k, x=ROWS, ids=IDS):
    L = k.layers
    masked = embedded(k, ids, 6)
    return [
        L.GroupQueryAttention(3, 4, 2)(masked, x, use_causal_mask=True),
        L.GroupQueryAttention(3, 2, 1, use_gate=True)(x, x),
        L.MultiHeadAttention(2, 3, use_gate=True, sliding_window=2)(x, x, attention_mask=x[:, None, :, 0] > -1),
    ]


@case(2, 3)
def nested_models(k, x=ROWS):
    L = k.layers
    shared, a, b = L.Dense(6, name="z_first"), k.Input((7, 6)), k.Input((7, 6))
    frozen = L.BatchNormalization()(L.Dense(6, trainable=False)(L.BatchNormalization(trainable=False)(a)))
    pair = k.Model([a, b], [L.Dense(6)(frozen), L.Add()([L.Dense(6)(b), a])])
    inner = k.Sequential([shared, L.BatchNormalization(), L.Dense(6, "tanh")])
    thawed = k.Sequential([k.Input((7, 6)), L.Dense(6), L.BatchNormalization(), L.Dense(6), L.BatchNormalization()])
    thawed.trainable = False
    thawed.layers[2].trainable = True
    first, second = pair([inner(shared(x)), x])
    return [L.Dense(2, name="a_last")(shared(first)), *pair([second, inner(x)]), thawed(x)]


@case(2, 3)
def operators(k, x=ROWS, ids=IDS):
    y = k.layers.Dense(6)(x)
    arithmetic = [(y * 2.0 + x) / 3, 1 - x, -(abs(x) ** 2), x * np.float32([1, 2, 3, 4, 5, 6]), x > y, ids // 2 % 3]
    return [*arithmetic, x[:, -1], x[:, None, 1:-1:2, :3], x[:, ::-1], x[:, 5:1:-2, 0], ids[:, 1:] + 1]


@case(3)
def operations(k, x=ROWS, image=IMAGE, ids=IDS):
    o = k.ops
    return [
        *(f(x, axis=1) for f in (o.sum, o.mean, o.max, o.prod, o.std, o.argmax, o.cumsum, o.logsumexp, o.softmax)),
        *(f(x) for f in (o.tanh, o.expm1, o.round, o.gelu, o.erf, o.sign, o.sort, o.tril, o.normalize, o.ones_like)),
        *(o.reshape(x, (-1, 3, 14)), o.transpose(x, (0, 2, 1)), o.moveaxis(image, 3, 1), o.swapaxes(x, 1, 2)),
        *(o.expand_dims(x, (1, -1)), o.squeeze(x[..., :1], -1), o.flip(x, 1), o.roll(x, 2, 1), o.tile(x, (2, 1))),
        *(o.concatenate([x, x], 1), o.stack([x, -x], -1), o.split(x, 3, 2), o.split(x, [2, 3], 1), o.repeat(x, 2, 1)),
        *(o.pad(x, ((0, 0), (1, 2), (2, 0)), mode) for mode in ("constant", "reflect", "symmetric")),
        *(o.where(x > 0, x, 0.5), o.clip(x, -0.5, 1), o.cast(x * 3, "int32"), o.one_hot(ids, 9), o.top_k(x, 2)),
        *(o.matmul(x, o.swapaxes(x, 1, 2)), o.einsum("bij,bik->bjk", x, x), o.dot(x, noise(6, 2)), ids / 2),
        *(o.take(x, [0, -1], axis=2), o.take_along_axis(x, ids[..., None] * o.ones_like(x, "int32") % 7, 1)),
        *(o.norm(x, 1, -1), o.moments(x, [1]), o.rms_normalization(x), o.layer_normalization(x), o.unstack(x, axis=2)),
        *(o.max_pool(image, 2), o.image.resize(image, (4, 12)), o.image.rgb_to_grayscale(image[..., :3])),
    ]


@case(3)
def rarer_operations(k, x=ROWS, image=IMAGE):
    o = k.ops
    shared, is_seen = image[:, :7, :2], x[:, None, None, :, 0] > 0
    return [
        *(o.rot90(image, turns, (2, 1)) for turns in (1, 2, -1)),
        *(o.fliplr(x), o.hstack([x, -x]), o.append(x, x, 2), o.slice(x, [0, 1, 2], [-1, 3, 2]), o.diff(x, 2, 1)),
        *(o.cumprod(x, 1), o.deg2rad(x), o.nan_to_num(o.log(o.round(x * 2)), 5.0, None, -7.0), o.outer(x[:, 0], x)),
        *(o.image.extract_patches(image, 3), o.image.extract_patches(image, (2, 3), 2, padding="same")),
        o.image.extract_patches(image, 2, 1, 2, **FIRST),
        *(o.image.pad_images(image, 1, None, 2, 1, None, 13), o.image.crop_images(image, 1, 2, None, 1, 5)),
        o.dot_product_attention(image, shared, -shared, is_causal=True),
        o.dot_product_attention(image, shared, shared, x[:, None, None, :, 1], is_seen, 0.7, is_causal=True),
    ]


@case(2)
def locally_connected(k, x=ROWS, image=IMAGE):
    L = k.layers
    layers = [(L.LocallyConnected1D, x), (L.LocallyConnected2D, image)]
    return [layer(2, 3, 2, activation="tanh", **form)(y) for layer, y in layers for form in ({}, FIRST)]


@case(2)
def tensorflow_functions(k, x=ROWS, image=IMAGE, ids=IDS):
    batch = tf.shape(x)[0]
    return [
        *(f(x, axis=1) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.argmax, tf.cumsum, tf.nn.softmax)),
        *(f(x) for f in (tf.tanh, tf.exp, tf.nn.relu6, tf.nn.gelu, tf.nn.leaky_relu, tf.nn.silu, tf.sigmoid)),
        *(tf.reshape(x, [batch, 3, -1]), tf.transpose(x, [0, 2, 1]), tf.expand_dims(x, 1), tf.squeeze(x[:, :1], 1)),
        *(tf.concat([x, x], 1), tf.stack([x, -x], -1), tf.split(x, [2, -1], 1), tf.tile(x, [1, 2, 1])),
        *(tf.pad(x, [[0, 0], [1, 2], [0, 0]]), tf.where(x > 0, x, 0.5), tf.clip_by_value(x, -0.5, 1.0)),
        *(tf.cast(ids, tf.float32), tf.one_hot(ids, 9), tf.matmul(x, x, transpose_b=True), tf.math.l2_normalize(x, -1)),
        *(tf.gather(x, [0, 2], axis=2), tf.image.resize(image, (4, 12)), tf.nn.depth_to_space(image, 2)),
        *(k.layers.ThresholdedReLU(0.5)(x), k.layers.Dense(2, tf.nn.relu6)(x), k.layers.BatchNormalization([1, 2])(x)),
        *(k.layers.GRU(2, time_major=True, return_sequences=True)(x), k.layers.RandomCrop(4, 4)(image)),
    ]
