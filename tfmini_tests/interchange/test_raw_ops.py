"""Op types that the op table's trips never write, called directly in both libraries."""

import numpy as np
import pytest

import tfmini as tf
from tfmini._raw_ops.signatures import signature

F, I64 = np.float32, np.int64
A = I64([[0, 1], [2, 0], [2, 2]]), F([1, 2, 3]), I64([3, 3])
B = I64([[0, 1], [1, 1]]), F([5, -1]), I64([3, 3])
IDS, OTHER_IDS = (A[0], I64([1, 2, 1]), A[2]), (B[0], I64([1, 3]), B[2])
ROWS, NONE = (I64([0, 2, 3]), I64([1, 1, 2])), F([])
M, V = np.arange(9, dtype=F).reshape(3, 3), F([1, 2])
PICTURE = np.sin(np.arange(24, dtype=F)).reshape(1, 3, 4, 2)
LOGITS = np.sin(np.arange(24, dtype=F)).reshape(4, 2, 3)
BOXES = F([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [2, 2, 3, 3]])
WORDS = np.array([b"a b", b"c,d e", b""], object)
KEY = np.uint64([1]), np.uint64([2, 3]), 1
CROSSED = [A[0]], [IDS[1]], [A[2]], [I64([[1], [2], [3]])]
SLICE = [0], [3], [2]
WINDOW = {"strides": [1, 1, 1, 1], "padding": "VALID"}

# For each op type, its inputs in their order, and its attributes.
CALLS = {
    "Bincount": ([np.int32([1, 1, 2]), 4, F([1, 2, 3])], {}),
    "Bucketize": ([M], {"boundaries": [1.0, 4.0]}),
    "CTCBeamSearchDecoder": (
        [LOGITS, [4, 3]],
        {"beam_width": 9, "top_paths": 2, "merge_repeated": False},
    ),
    "CTCGreedyDecoder": ([LOGITS, [4, 3]], {"merge_repeated": True}),
    "CTCLoss": ([LOGITS, I64([[0, 0], [1, 0]]), [0, 1], [4, 3]], {}),
    "DecodePaddedRaw": ([WORDS, 4], {"out_type": "int16"}),
    "DenseBincount": ([np.int32([[1, 1], [0, 2]]), 3, NONE], {}),
    "DenseCountSparseOutput": ([np.int32([[1, 1], [0, 2]]), NONE], {"binary_output": False}),
    "DenseToDenseSetOperation": ([[[1, 2]], [[2, 3]]], {"set_operation": "b-a"}),
    "DenseToSparseSetOperation": ([I64([[1], [2], [3]]), *IDS], {"set_operation": "union"}),
    "DepthwiseConv2dNativeBackpropInput": ([[1, 3, 4, 2], F([[[[1], [2]]]]), PICTURE], WINDOW),
    "Dilation2D": ([PICTURE, PICTURE[0, :2, :2]], {"rates": [1, 1, 1, 1], **WINDOW}),
    "EditDistance": ([*IDS, *OTHER_IDS], {"normalize": False}),
    "ExtractGlimpseV2": ([PICTURE, [2, 2], F([[0, 0]])], {"noise": "zero", "uniform_noise": False}),
    "FusedBatchNorm": ([PICTURE, V, V, V, V], {"is_training": False}),
    "InTopK": ([M, [0, 1, 2]], {"k": 2}),
    "MatrixDiag": ([V], {}),
    "MatrixDiagV3": ([V, 1, 2, 4, F(9)], {}),
    "MatrixSetDiag": ([M, M[0]], {}),
    "NonMaxSuppressionV5": ([BOXES, M[1], 3, F(0.5), F(0), F(0)], {"pad_to_max_output_size": True}),
    "ParseExample": (
        [[b"\n\x0c\n\n\n\x01n\x12\x05\x1a\x03\n\x01\x07"], np.array([], object), ["n"], ["x"], [V]],
        {"sparse_types": ["int64"], "dense_shapes": [[2]]},
    ),
    "RaggedBincount": ([*ROWS, I64(3), F([1, 2, 3])], {}),
    "RaggedCountSparseOutput": ([*ROWS, NONE], {"binary_output": True}),
    "RaggedGather": ([[ROWS[0]], ROWS[1], [[1, 0]]], {"OUTPUT_RAGGED_RANK": 2}),
    "RaggedTensorToSparse": ([[ROWS[0]], ROWS[1]], {}),
    "ResizeBilinear": ([PICTURE, [5, 3]], {"align_corners": True}),
    "ResizeBilinearGrad": ([PICTURE, PICTURE[:, :2]], {}),
    "ResizeNearestNeighbor": ([PICTURE, [5, 3]], {}),
    "ResizeNearestNeighborGrad": ([PICTURE, [2, 2]], {"half_pixel_centers": True}),
    "SerializeManySparse": (A, {}),
    "SetSize": (IDS, {}),
    "SparseAdd": ([*A, *B, F(0)], {}),
    "SparseBincount": ([*IDS, I64(3), NONE], {}),
    "SparseConcat": ([*map(list, zip(A, B))], {"concat_dim": 1}),
    "SparseCountSparseOutput": ([*IDS, NONE], {"binary_output": False, "minlength": 5}),
    "SparseCrossV2": ([*CROSSED, "-"], {}),
    "SparseDenseCwiseDiv": ([*A, M[1]], {}),
    "SparseFillEmptyRows": ([*A, F(9)], {}),
    "SparseReduceMaxSparse": ([*A, [1]], {}),
    "SparseReorder": ([A[0][::-1], *A[1:]], {}),
    "SparseReshape": ([A[0], A[2], I64([-1])], {}),
    "SparseSegmentSqrtNWithNumSegments": ([M, [0, 1, 2], [0, 0, 2], 4], {}),
    "SparseSlice": ([*A, I64([1, 0]), I64([2, 2])], {}),
    "SparseSoftmax": (A, {}),
    "SparseSparseMaximum": ([*A, *B], {}),
    "SparseSplit": ([I64(0), *A], {"num_split": 2}),
    "SparseTensorDenseAdd": ([*A, M], {}),
    "SparseTensorDenseMatMul": ([*A, M], {"adjoint_a": True}),
    "SparseToSparseSetOperation": ([*IDS, *OTHER_IDS], {"set_operation": "intersection"}),
    "StatelessRandomUniformIntV2": ([[3], *KEY, 0, 99], {}),
    "StatelessShuffle": ([M, *KEY], {}),
    "StridedSliceGrad": ([[3], *SLICE, V], {}),
    "StringFormat": ([[V]], {"template": "is %s"}),
    "StringNGrams": (
        [WORDS, I64([0, 2, 3])],
        {"separator": "|", "ngram_widths": [2], "left_pad": "<", "right_pad": ">"}
        | {"pad_width": -1, "preserve_short_sequences": False},
    ),
    "StringSplit": ([WORDS, " ,"], {}),
    "TensorStridedSliceUpdate": ([M[0], *SLICE, V], {}),
    "UnicodeDecode": ([WORDS], {"input_encoding": "UTF-8"}),
    "UnicodeEncode": ([[97, 98, 233], ROWS[0]], {"output_encoding": "UTF-8"}),
    "UniqueV2": ([[[1, 2], [3, 4], [1, 2]], [0]], {}),
}


def results(library, name):
    inputs, attrs = CALLS[name]
    given = {argument.name: x for argument, x in zip(signature(name).inputs, inputs, strict=True)}
    found = library.nest.flatten(getattr(library.raw_ops, name)(**given, **attrs))
    return [np.asarray(x) for x in found]


@pytest.mark.parametrize("name", CALLS)
def test_an_op_type_gives_what_tensorflows_gives(name):
    ours = results(tf, name)
    theirs = results(pytest.importorskip("tensorflow"), name)
    assert [x.dtype for x in ours] == [x.dtype for x in theirs]
    # The last results of these are scratch space.
    for a, b in [*zip(ours, theirs)][: 1 if name == "FusedBatchNorm" else None]:
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, b, 1e-5, 1e-5, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)
