"""TensorFlow 2 core programs on JAX and XLA: `import tfmini as tf`."""

from tfmini._autodiff.tape import GradientTape, UnconnectedGradients
from tfmini._core import missing as _missing
from tfmini._core.context import executing_eagerly, init_scope
from tfmini._core.devices import device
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
    string,
    uint8,
    uint16,
    uint32,
    uint64,
    variant,
)
from tfmini._core.shapes import TensorShape
from tfmini._core.spec import TensorSpec, TypeSpec
from tfmini._core.tensor import Tensor, is_tensor
from tfmini._graph import jacobian as _jacobian
from tfmini._graph.branches import cond, switch_case
from tfmini._graph.custom_gradient import custom_gradient
from tfmini._graph.function import function
from tfmini._graph.loops import while_loop
from tfmini._graph.mapping import map_fn, scan
from tfmini._graph.tensor_array import TensorArray
from tfmini._ops.arithmetic import add, divide, multiply, negative, subtract, truediv
from tfmini._ops.cast import cast
from tfmini._ops.create import (
    constant,
    convert_to_tensor,
    fill,
    get_static_value,
    ones,
    ones_like,
    range,
    zeros,
    zeros_like,
)
from tfmini._ops.join import concat, stack, unstack
from tfmini._ops.logic import (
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
from tfmini._ops.matmul import matmul
from tfmini._ops.reduce import reduce_sum
from tfmini._ops.reorder import reverse, transpose
from tfmini._ops.reshape import reshape
from tfmini._ops.scatter import IndexedSlices
from tfmini._ops.shapes import (
    ensure_shape,
    expand_dims,
    identity,
    rank,
    shape,
    size,
    squeeze,
    stop_gradient,
)
from tfmini._ops.variables import Variable, VariableAggregation, VariableSynchronization

from tfmini._names_math import *  # noqa: F403  # isort: skip
from tfmini._names_array import *  # noqa: F403  # isort: skip
from tfmini._names_nn import *  # noqa: F403  # isort: skip
from tfmini._names_flow import *  # noqa: F403  # isort: skip
from tfmini._names_training import *  # noqa: F403  # isort: skip
from tfmini._names_explain import *  # noqa: F403  # isort: skip

__version__ = "0.1.0"
newaxis = None

__getattr__, __dir__ = _missing.namespace(
    __name__,
    {
        "SparseTensor": "tfmini._data.sparse",
        "SparseTensorSpec": "tfmini._data.sparse",
        "as_string": "tfmini._data.strings",
    },
)
