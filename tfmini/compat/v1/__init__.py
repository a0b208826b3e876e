"""TensorFlow 1's names: `import tfmini.compat.v1 as tf`."""

import typing as _typing

from tfmini._compat.v1 import names as _names
from tfmini._compat.v1.behavior import (
    control_flow_v2_enabled,
    disable_v2_behavior,
    disable_v2_tensorshape,
    enable_control_flow_v2,
    enable_eager_execution,
    enable_v2_behavior,
    enable_v2_tensorshape,
    executing_eagerly_outside_functions,
    wrap_function,
)
from tfmini._compat.v1.initializers import (
    constant_initializer,
    glorot_normal_initializer,
    glorot_uniform_initializer,
    ones_initializer,
    orthogonal_initializer,
    random_normal_initializer,
    random_uniform_initializer,
    truncated_normal_initializer,
    variance_scaling_initializer,
    zeros_initializer,
)
from tfmini._compat.v1.ops import (
    Print,
    div,
    sparse_placeholder,
    sparse_to_dense,
    string_split,
    to_double,
    to_float,
    to_int32,
    to_int64,
)
from tfmini._compat.v1.scopes import (
    AUTO_REUSE,
    VariableScope,
    get_variable,
    get_variable_scope,
    make_template,
    name_scope,
    variable_scope,
)
from tfmini._compat.v1.variables import (
    GraphKeys,
    Variable,
    add_to_collection,
    add_to_collections,
    assign,
    assign_add,
    assign_sub,
    get_collection,
    get_collection_ref,
    global_variables,
    global_variables_initializer,
    local_variables,
    local_variables_initializer,
    model_variables,
    moving_average_variables,
    scatter_add,
    scatter_mul,
    scatter_nd_add,
    scatter_nd_sub,
    scatter_nd_update,
    scatter_sub,
    scatter_update,
    tables_initializer,
    trainable_variables,
    variables_initializer,
)
from tfmini._core.shapes import Dimension
from tfmini._graph.v1.graph import (
    disable_eager_execution,
    get_default_graph,
    placeholder,
    placeholder_with_default,
    reset_default_graph,
)
from tfmini._graph.v1.session import (
    InteractiveSession,
    Session,
    SparseTensorValue,
    get_default_session,
)

initialize_all_variables, all_variables = global_variables_initializer, global_variables

if _typing.TYPE_CHECKING:
    from tensorboard.compat.proto.config_pb2 import (
        ConfigProto,
        GPUOptions,
        GraphOptions,
        OptimizerOptions,
        RunMetadata,
        RunOptions,
    )
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.graph_pb2 import GraphDef
    from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef
    from tensorboard.compat.proto.node_def_pb2 import NodeDef
    from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata

__getattr__, __dir__ = _names.namespace(__name__)
