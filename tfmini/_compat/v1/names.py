"""What a namespace of tf.compat.v1 takes from TensorFlow 2's: by old names, with old arguments."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import tfmini as tf
from tfmini import _missing
from tfmini._compat.keras import loading
from tfmini._compat.v1.meanings import MEANINGS
from tfmini._core.context import context
from tfmini._core.errors import ArgumentError, UnimplementedError
from tfmini._graph.v1.graph import named

# For an old namespace and a new one: the names that moved, as `old=new` if they also changed.
_MOVED = {
    ("", ""): """arg_max=argmax arg_min=argmin lin_space=linspace py_func=numpy_function
        reverse_v2=reverse tensor_scatter_add=tensor_scatter_nd_add VERSION=__version__
        tensor_scatter_sub=tensor_scatter_nd_sub tensor_scatter_update=tensor_scatter_nd_update
        where_v2=where""",
    ("", "compat"): "dimension_value",
    ("", "debugging"): """assert_greater_equal assert_integer assert_less_equal assert_near
        assert_negative assert_non_negative assert_non_positive assert_none_equal assert_positive
        assert_rank_at_least assert_rank_in assert_scalar assert_type check_numerics
        verify_tensor_all_finite=assert_all_finite""",
    ("", "errors"): "OpError",
    ("", "image"): "random_crop",
    ("", "io"): """FixedLenFeature FixedLenSequenceFeature VarLenFeature decode_base64 decode_csv
        decode_raw encode_base64 matching_files parse_example parse_single_example parse_tensor
        decode_compressed parse_single_sequence_example read_file serialize_tensor write_file""",
    ("", "linalg"): """cholesky cholesky_solve cross diag=tensor_diag diag_part=tensor_diag_part
        global_norm matrix_band_part=band_part matrix_determinant=det matrix_diag=diag qr svd trace
        matrix_diag_part=diag_part matrix_inverse=inv matrix_set_diag=set_diag matrix_solve=solve
        matrix_solve_ls=lstsq matrix_transpose matrix_triangular_solve=triangular_solve
        self_adjoint_eig=eigh self_adjoint_eigvals=eigvalsh""",
    ("", "math"): """accumulate_n angle betainc bincount ceil confusion_matrix conj count_nonzero
        cumprod digamma div_no_nan=divide_no_nan erf erfc expm1 floor_div=floordiv floordiv floormod
        igamma igammac imag invert_permutation is_finite is_inf is_nan is_non_decreasing lbeta
        is_strictly_increasing lgamma log log1p log_sigmoid logical_xor mod=floormod polygamma real
        reciprocal rint rsqrt segment_max segment_mean segment_min segment_prod segment_sum zeta
        squared_difference unsorted_segment_max unsorted_segment_mean unsorted_segment_min
        unsorted_segment_prod unsorted_segment_sqrt_n unsorted_segment_sum""",
    ("", "nn"): "depth_to_space space_to_depth",
    ("", "quantization"): """fake_quant_with_min_max_args fake_quant_with_min_max_vars
        fake_quant_with_min_max_vars_per_channel""",
    ("", "random"): """multinomial=categorical random_gamma=gamma random_normal=normal
        random_poisson=poisson random_shuffle=shuffle random_uniform=uniform
        set_random_seed=set_seed truncated_normal""",
    ("", "signal"): "fft fft2d fft3d ifft ifft2d ifft3d",
    ("", "sparse"): " ".join(
        f"sparse_{name}={name}"
        for name in """add concat fill_empty_rows maximum minimum reduce_max reduce_sum reorder
        reset_shape reshape retain segment_mean segment_sqrt_n segment_sum slice softmax split
        to_indicator transpose""".split()  # noqa: SIM905
    )
    + " sparse_tensor_dense_matmul=sparse_dense_matmul sparse_tensor_to_dense=to_dense",
    ("", "strings"): """reduce_join regex_replace string_join=join string_strip=strip substr
        string_to_hash_bucket_fast=to_hash_bucket_fast string_to_number=to_number
        string_to_hash_bucket_strong=to_hash_bucket_strong""",
    ("debugging", "math"): "is_finite is_inf is_nan is_non_decreasing is_strictly_increasing",
    ("gfile", "io.gfile"): """Copy=copy DeleteRecursively=rmtree Exists=exists FastGFile=GFile GFile
        Glob=glob IsDirectory=isdir ListDirectory=listdir MakeDirs=makedirs MkDir=mkdir Open=GFile
        Remove=remove Rename=rename Stat=stat Walk=walk""",
    ("image", "image"): """resize_image_with_crop_or_pad=resize_with_crop_or_pad
        transpose_image=transpose""",
    ("initializers", "compat.v1"): """constant=constant_initializer ones=ones_initializer
        global_variables=global_variables_initializer glorot_normal=glorot_normal_initializer
        glorot_uniform=glorot_uniform_initializer local_variables=local_variables_initializer
        orthogonal=orthogonal_initializer random_normal=random_normal_initializer tables_initializer
        random_uniform=random_uniform_initializer truncated_normal=truncated_normal_initializer
        variables=variables_initializer variance_scaling=variance_scaling_initializer
        zeros=zeros_initializer""",
    ("linalg", "linalg"): "transpose=matrix_transpose",
    ("nn", "nn"): """avg_pool_v2=avg_pool ctc_beam_search_decoder_v2=ctc_beam_search_decoder
        ctc_loss_v2=ctc_loss max_pool_v2=max_pool
        softmax_cross_entropy_with_logits_v2=softmax_cross_entropy_with_logits""",
    ("nn", "random"): "log_uniform_candidate_sampler uniform_candidate_sampler",
    ("python_io", "io"): "TFRecordOptions TFRecordWriter",
    ("random", "random"): "multinomial=categorical set_random_seed=set_seed",
    ("saved_model", "saved_model"): "load_v2=load",
    ("sparse", "sparse"): "matmul=sparse_dense_matmul",
    ("train", "io"): "write_graph",
    ("train", "train"): "NewCheckpointReader=load_checkpoint",
}
ALIASES = {
    f"{old}.{pair.partition('=')[0]}".lstrip("."): f"{new}.{pair.rpartition('=')[2]}".lstrip(".")
    for (old, new), pairs in _MOVED.items()
    for pair in pairs.split()
}
# Where the order changed: how many arguments kept their places, and then the old order of the rest.
_ORDERS = {
    "arg_max arg_min": "2 output_type name",
    "argmax argmin": "2 name dimension output_type",
    """assert_equal assert_greater assert_greater_equal assert_less assert_less_equal assert_rank
    assert_none_equal assert_rank_at_least assert_rank_in""": "2 data summarize message name",
    """assert_negative assert_non_negative assert_non_positive
    assert_positive""": "1 data summarize message name",
    "assert_near": "4 data summarize message name",
    "assert_scalar": "1 name message",
    "boolean_mask": "2 name axis",
    "cond": "3 strict name fn1 fn2",
    "confusion_matrix": "3 dtype name weights",
    "constant": "3 name verify_shape",
    "ctc_beam_search_decoder": "0 inputs sequence_length beam_width top_paths merge_repeated",
    "ctc_loss": """2 sequence_length preprocess_collapse_repeated ctc_merge_repeated
    ignore_longer_outputs_than_inputs time_major logits""",
    "conv1d": "4 use_cudnn_on_gpu data_format name",
    "conv2d": "4 use_cudnn_on_gpu data_format dilations name",
    "conv2d_transpose conv3d_transpose": "6 name",
    "convert_to_tensor": "2 name preferred_dtype",
    "convolution": "2 padding strides dilations name data_format",
    "crelu": "1 name axis",
    "decode_csv": "4 name na_value select_cols",
    "decode_raw": "3 name",
    "dropout": "2 noise_shape seed name rate",
    "ones_like zeros_like": "2 name optimize",
    "depth_to_space space_to_depth": "2 name data_format",
    "depthwise_conv2d": "4 dilations name data_format",
    "draw_bounding_boxes": "2 name colors",
    "embedding_lookup": "2 partition_strategy name validate_indices max_norm",
    "embedding_lookup_sparse": "3 partition_strategy name combiner max_norm",
    "gather": "3 name axis batch_dims",
    "gather_nd": "2 name batch_dims",
    "gradients": "0 ys xs grad_ys name colocate_gradients_with_ops gate_gradients",
    "hessians": "2 name colocate_gradients_with_ops gate_gradients aggregation_method",
    "in_top_k": "0 predictions targets k name",
    "length": "1 name unit",
    "max_pool_with_argmax": "5 output_dtype name",
    "moments weighted_moments": "3 name keepdims",
    "sufficient_statistics": "3 keepdims name",
    "nce_loss sampled_softmax_loss": "9 partition_strategy name seed",
    "pad": "3 name constant_values",
    "parse_example parse_single_example": "2 name example_names",
    "poisson": "0 lam shape dtype seed name",
    "pool": "3 padding dilations strides name data_format",
    "multinomial random.multinomial": "2 seed name output_dtype",
    "safe_embedding_lookup_sparse": "5 name partition_strategy max_norm",
    "sample_distorted_bounding_box": "3 seed2 min_object_covered aspect_ratio_range area_range",
    "separable_conv2d": "5 dilations name data_format",
    "serialize_many_sparse serialize_sparse shape size": "1 name out_type",
    "sparse.concat": "2 name expand_nonconcat_dims",
    "sparse.reduce_max sparse.reduce_sum": "3",
    "sparse.segment_mean sparse.segment_sqrt_n sparse.segment_sum": "3 name num_segments",
    "sparse.split": "0",
    "strings.split": "1 sep maxsplit result_type source name",
    "substr": "3 name unit",
    "sets.size to_code to_graph": "2",
    "transpose": "2 name conjugate",
    "tuple": "1 name control_inputs",
    "while_loop": """0 cond body loop_vars shape_invariants parallel_iterations back_prop
    swap_memory name maximum_iterations return_same_structure""",
}
ORDERS = {name: order.split() for names, order in _ORDERS.items() for name in names.split()}
RENAMED = {
    **dict.fromkeys(["dim", "dimension", "reduction_indices", "squeeze_dims"], "axis"),
    **dict.fromkeys(["concat_dim", "reduction_axes", "split_dim"], "axis"),
    **dict.fromkeys(["input_tensor", "source", "string_tensor", "tensor", "value"], "input"),
    **dict.fromkeys(["dilation_rate", "rate"], "dilations"),
    **{"box_ind": "box_indices", "filter": "filters", "keep_dims": "keepdims", "msg": "message"},
    **{"batch_dim": "batch_axis", "seq_dim": "seq_axis", "targets": "labels", "t": "x"},
    **{"output_dtype": "dtype", "preferred_dtype": "dtype_hint", "in_order": "topdown"},
    **{"oldpath": "src", "oldname": "src", "newpath": "dst", "newname": "dst", "dirname": "path"},
    **{"Targmax": "output_dtype", "expand_nonconcat_dim": "expand_nonconcat_dims"},
    **{"filename": "path", "fn1": "true_fn", "fn2": "false_fn", "logits": "inputs"},
}
# Arguments that are gone, and changed no result.
_HINTS = """colocate_gradients_with_ops data optimize partition_strategy summarize use_cudnn_on_gpu
validate_indices""".split()  # noqa: SIM905
_DIFFERENT = {  # from TensorFlow 2's of the same name, and absent
    "image.extract_glimpse",
    *("batch_to_space", "space_to_batch", "nn.space_to_batch", "nn.dilation2d", "nn.erosion2d"),
    *("nn.fractional_avg_pool", "nn.fractional_max_pool", "summary.audio", "test.compute_gradient"),
}


def _adapted(path: str, target: str, new: object) -> Any:
    """`new` with its old arguments. In a graph, its `name` names its result."""
    if not inspect.isfunction(new):
        return new
    keys = [] if path.endswith("_v2") else [path, target, target.rpartition(".")[2]]
    meaning = next(filter(None, map(MEANINGS.get, keys)), None)
    call = functools.partial(meaning, new) if meaning else new
    parameters = inspect.signature(call).parameters.values()
    known = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    kept, *rest = next(filter(None, map(ORDERS.get, keys)), [len(known)])
    is_moved, order = bool(set(keys) & ORDERS.keys()), [*known[: int(kept)], *rest]
    known = [p.name for p in parameters]
    if not (is_moved or meaning or "name" in known or path != target):
        return new

    @functools.wraps(new)
    def old(*args: object, **kwargs: object) -> Any:
        given = dict(zip(order, args))
        if is_moved and (len(args) > len(order) or given.keys() & kwargs.keys()):
            raise ArgumentError(f"compat.v1.{path} takes {order} by position, each only once.")
        name = (given | kwargs).get("name")
        if "partition_strategy" in order:
            _refuse_shards(path, (given | kwargs).get(order[0]), given | kwargs)
        args, kwargs = ((), given | kwargs) if is_moved else (args, kwargs)
        for key in [key for key in kwargs if key not in known]:
            if (renamed := RENAMED.get(key)) in known and kwargs[key] is not None:
                if kwargs.get(renamed) is not None:
                    raise ArgumentError(f"{path}: pass `{key}` or `{renamed}`, not both.")
                kwargs[renamed] = kwargs.pop(key)
            elif kwargs[key] is None or key in _HINTS:
                del kwargs[key]
        if (graph := context.graph) is None or graph.building_function:
            return call(*args, **kwargs)
        first = len(graph.nodes)
        return named(call(*args, **kwargs), name, first)

    return old


def _refuse_shards(path: str, params: object, given: dict[str, Any]) -> None:
    is_sharded = isinstance(params, list) and len(params) > 1 and hasattr(params[0], "shape")
    if is_sharded and given.get("partition_strategy") != "div":
        raise UnimplementedError(f"{path}: tfmini has only partition_strategy='div'.")


def namespace(
    module: str, inherits: bool = True
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`: its own names, its aliases, and TensorFlow 2's."""
    (find, own_names), space = _missing.namespace(module), module.removeprefix("tfmini.compat.v1")
    own, prefix = own_names(), f"{space[1:]}." if space else ""
    inherited = dir(getattr(tf, space[1:]) if space else tf) if inherits else []
    targets = {name: prefix + name for name in inherited if prefix + name not in _DIFFERENT}
    moved = {old: new for old, new in ALIASES.items() if old.rpartition(".")[0] == space[1:]}
    targets |= {old.removeprefix(prefix): new for old, new in moved.items()}
    vars(sys.modules[module])["_own"] = own

    def attribute(name: str) -> Any:
        if prefix + name in loading.IN_COMPAT_V1 and loading.is_legacy():
            return loading.load_legacy(f"tf.compat.v1.{name}", loading.IN_COMPAT_V1[name])
        if name in own or name not in targets:
            return find(name)
        new = functools.reduce(getattr, targets[name].split("."), tf)
        old = _adapted(prefix + name, targets[name], new)
        return vars(sys.modules[module]).setdefault(name, old)

    return attribute, lambda: sorted({*own, *targets})
