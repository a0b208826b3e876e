"""TensorFlow 2 core programs on JAX and XLA: `import tfmini as tf`."""

import typing as _typing

from tfmini import _missing, _wiring
from tfmini._autodiff.tape import GradientTape, UnconnectedGradients
from tfmini._core.context import executing_eagerly, get_current_name_scope, init_scope
from tfmini._core.convert import register_tensor_conversion_function
from tfmini._core.devices import DeviceSpec, device
from tfmini._core.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    bool,
    complex64,
    complex128,
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    qint8,
    qint16,
    qint32,
    quint8,
    quint16,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)
from tfmini._core.errors import get_logger
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import TensorSpec, TypeSpec, is_tensor, type_spec_from_value
from tfmini._core.tensor import Tensor
from tfmini._graph.callbacks import numpy_function, py_function
from tfmini._graph.control.branches import case, cond, switch_case
from tfmini._graph.control.loops import while_loop
from tfmini._graph.control.mapping import foldl, foldr, map_fn, scan
from tfmini._graph.control.tensor_array import TensorArray, TensorArraySpec
from tfmini._graph.custom_gradient import custom_gradient, recompute_grad
from tfmini._graph.function import function
from tfmini._graph.gradients import gradients, hessians
from tfmini._graph.printing import print_ as print
from tfmini._graph.v1.graph import Graph, control_dependencies, group, inside_function, no_op
from tfmini._graph.v1.operations import Operation
from tfmini._ops.array.bitcast import bitcast
from tfmini._ops.array.cast import cast
from tfmini._ops.array.create import (
    constant,
    convert_to_tensor,
    fill,
    get_static_value,
    is_symbolic_tensor,
    ones,
    ones_like,
    range,
    zeros,
    zeros_like,
)
from tfmini._ops.array.gather import gather, gather_nd
from tfmini._ops.array.grids import eye, linspace, meshgrid, one_hot, sequence_mask
from tfmini._ops.array.join import concat, stack, unstack
from tfmini._ops.array.masks import boolean_mask, unique, unique_with_counts, where
from tfmini._ops.array.pad import pad
from tfmini._ops.array.reorder import reverse, transpose
from tfmini._ops.array.repeat import repeat
from tfmini._ops.array.reshape import reshape
from tfmini._ops.array.roll import reverse_sequence, roll
from tfmini._ops.array.scatter import IndexedSlices, IndexedSlicesSpec
from tfmini._ops.array.scatter_nd import (
    scatter_nd,
    tensor_scatter_nd_add,
    tensor_scatter_nd_max,
    tensor_scatter_nd_min,
    tensor_scatter_nd_sub,
    tensor_scatter_nd_update,
)
from tfmini._ops.array.shapes import (
    ensure_shape,
    expand_dims,
    identity,
    identity_n,
    rank,
    shape,
    shape_n,
    size,
    squeeze,
    stop_gradient,
)
from tfmini._ops.array.slices import slice, strided_slice
from tfmini._ops.array.split import split
from tfmini._ops.array.tile import (
    broadcast_dynamic_shape,
    broadcast_static_shape,
    broadcast_to,
    tile,
)
from tfmini._ops.debugging.assertions import Assert, assert_equal, assert_greater, assert_less
from tfmini._ops.debugging.shape_assertions import assert_rank
from tfmini._ops.linalg.einsum import einsum
from tfmini._ops.linalg.matmul import matmul
from tfmini._ops.linalg.norm import norm
from tfmini._ops.linalg.tensordot import tensordot
from tfmini._ops.math.arithmetic import add, divide, multiply, negative, realdiv, subtract, truediv
from tfmini._ops.math.clip import clip_by_global_norm, clip_by_norm, clip_by_value, saturate_cast
from tfmini._ops.math.complex_numbers import complex
from tfmini._ops.math.cumulative import cumsum
from tfmini._ops.math.elementwise import abs, add_n, exp, maximum, minimum, pow, sign, sqrt, square
from tfmini._ops.math.logic import (
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    not_equal,
)
from tfmini._ops.math.reduce import reduce_sum
from tfmini._ops.math.reductions import (
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
)
from tfmini._ops.math.rounding import floor, round
from tfmini._ops.math.sorting import argmax, argmin, argsort, searchsorted, sort
from tfmini._ops.math.special import sigmoid
from tfmini._ops.math.trigonometry import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    sin,
    sinh,
    tan,
    tanh,
)
from tfmini._ops.variables import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    variable_creator_scope,
)
from tfmini._training.initializers import (
    constant_initializer,
    ones_initializer,
    random_normal_initializer,
    random_uniform_initializer,
    zeros_initializer,
)
from tfmini._training.module import Module, name_scope

_wiring.connect()

__version__ = "2.22.0+tfmini.0.3.0"
newaxis = None

if _typing.TYPE_CHECKING:
    from tfmini import (
        audio,
        autodiff,
        autograph,
        bitwise,
        compat,
        config,
        data,
        debugging,
        distribute,
        dtypes,
        errors,
        experimental,
        graph_util,
        image,
        initializers,
        io,
        keras,
        linalg,
        lookup,
        losses,
        math,
        metrics,
        nest,
        nn,
        optimizers,
        profiler,
        quantization,
        ragged,
        random,
        raw_ops,
        saved_model,
        sets,
        signal,
        sparse,
        strings,
        summary,
        sysconfig,
        test,
        tpu,
        train,
        types,
        version,
    )
    from tfmini._data.elements import NoneTensorSpec
    from tfmini._data.handles import OptionalSpec
    from tfmini._explain.explain import explain
    from tfmini._explain.to_jax import to_jax
    from tfmini._graph.control.vectorized import vectorized_map
    from tfmini._graph.extras import grad_pass_through, timestamp
    from tfmini._io.messages import make_ndarray, make_tensor_proto
    from tfmini._ops.array.blocks import (
        batch_to_space,
        required_space_to_batch_paddings,
        space_to_batch,
        space_to_batch_nd,
    )
    from tfmini._ops.array.partitions import (
        dynamic_partition,
        dynamic_stitch,
        histogram_fixed_width,
        histogram_fixed_width_bins,
        unravel_index,
    )
    from tfmini._ops.linalg.general import eig, eigvals, matrix_square_root
    from tfmini._ops.math.formulas import scalar_mul, truncatediv, truncatemod
    from tfmini._ops.ragged import RaggedTensor, RaggedTensorSpec
    from tfmini._ops.random.bounded import random_index_shuffle
    from tfmini._ops.sparse.sets import edit_distance
    from tfmini._ops.sparse.tensor import SparseTensor, SparseTensorSpec
    from tfmini._ops.strings.hashing import fingerprint
    from tfmini._ops.strings.strings import as_string
    from tfmini._saved_model.graph_defs import import_graph_def

__getattr__, __dir__ = _missing.namespace(__name__)
