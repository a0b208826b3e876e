"""The protocol buffers of Examples, serialised tensors and checkpoints.

Their descriptors are built here, in a private pool: no protoc is needed, and TensorFlow, whose
messages have the same names, can share the process.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field: Any = descriptor_pb2.FieldDescriptorProto

# Each message's fields: the number, and the type, after "*" if it repeats or "|" if it is one of
# several kinds. A message whose name has a dot is an entry of a map.
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "BytesList": {"value": (1, "*bytes")},
    "FloatList": {"value": (1, "*float")},
    "Int64List": {"value": (1, "*int64")},
    "Feature": {
        "bytes_list": (1, "|BytesList"),
        "float_list": (2, "|FloatList"),
        "int64_list": (3, "|Int64List"),
    },
    "Features": {"feature": (1, "*Features.FeatureEntry")},
    "Features.FeatureEntry": {"key": (1, "string"), "value": (2, "Feature")},
    "Example": {"features": (1, "Features")},
    "FeatureList": {"feature": (1, "*Feature")},
    "FeatureLists": {"feature_list": (1, "*FeatureLists.FeatureListEntry")},
    "FeatureLists.FeatureListEntry": {"key": (1, "string"), "value": (2, "FeatureList")},
    "SequenceExample": {"context": (1, "Features"), "feature_lists": (2, "FeatureLists")},
    "RawEntry": {"key": (1, "bytes"), "value": (2, "Feature")},
    "RawFeatures": {"feature": (1, "*RawEntry")},
    "RawExample": {"features": (1, "RawFeatures")},
    "SnapshotMetadataRecord": {
        "run_id": (2, "string"),
        "creation_timestamp": (3, "int64"),
        "version": (4, "int64"),
        "dtype": (5, "*int32"),
        "num_elements": (6, "int64"),
        "finalized": (1000, "bool"),
    },
    "Dim": {"size": (1, "int64")},
    "TensorShapeProto": {"dim": (2, "*Dim"), "unknown_rank": (3, "bool")},
    "TensorProto": {
        "dtype": (1, "int32"),
        "tensor_shape": (2, "TensorShapeProto"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, "*float"),
        "double_val": (6, "*double"),
        "int_val": (7, "*int32"),
        "string_val": (8, "*bytes"),
        "scomplex_val": (9, "*float"),
        "int64_val": (10, "*int64"),
        "bool_val": (11, "*bool"),
        "dcomplex_val": (12, "*double"),
        "half_val": (13, "*int32"),
        "uint32_val": (16, "*uint32"),
        "uint64_val": (17, "*uint64"),
    },
    "Extent": {"start": (1, "int64"), "length": (2, "|int64")},
    "Slice": {"extent": (1, "*Extent")},
    "Version": {"producer": (1, "int32"), "min_consumer": (2, "int32")},
    # In checkpoints, fields from 1000 on are tfmini's own, and TensorFlow passes over them.
    "BundleHeader": {
        "num_shards": (1, "int32"),
        "big": (2, "bool"),
        "version": (3, "Version"),
        "by_tfmini": (1000, "bool"),
    },
    "Child": {"node_id": (1, "int32"), "local_name": (2, "string")},
    "Attribute": {"name": (1, "string"), "checkpoint_key": (3, "string")},
    "Slot": {"variable": (1, "int32"), "name": (2, "string"), "slot": (3, "int32")},
    "Flag": {"value": (1, "bool")},
    "Object": {
        "children": (1, "*Child"),
        "attributes": (2, "*Attribute"),
        "slots": (3, "*Slot"),
        "has_checkpoint_values": (5, "Flag"),
        "private_attributes": (1000, "*Attribute"),
    },
    "ObjectGraph": {"nodes": (1, "*Object")},
    "BundleEntry": {
        "dtype": (1, "int32"),
        "shape": (2, "TensorShapeProto"),
        "shard": (3, "int32"),
        "offset": (4, "int64"),
        "size": (5, "int64"),
        "crc32c": (6, "fixed32"),
        "slices": (7, "*Slice"),
    },
    "CheckpointState": {
        "model_checkpoint_path": (1, "string"),
        "all_model_checkpoint_paths": (2, "*string"),
        "all_model_checkpoint_timestamps": (3, "*double"),
        "last_preserved_timestamp": (4, "double"),
    },
    "SavedModel": {"schema_version": (1, "int64"), "meta_graphs": (2, "*bytes")},
}


def _declare(message: Any, name: str, number: int, written: str) -> None:
    kind = written.lstrip("*|")
    label = _Field.LABEL_REPEATED if written[0] == "*" else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=number, label=label)
    if kind[0].isupper():
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".tensorflow.{kind}"
    else:
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    if written[0] == "|":
        field.oneof_index = 0
        if not message.oneof_decl:
            message.oneof_decl.add(name="kind")


def _build_pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="tfmini", package="tensorflow", syntax="proto3")
    for name, fields in _MESSAGES.items():
        if "." in name:
            message = file.message_type[-1].nested_type.add(name=name.partition(".")[2])
            message.options.map_entry = True
        else:
            message = file.message_type.add(name=name)
        for field, (number, written) in fields.items():
            _declare(message, field, number, written)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build_pool()


def declared(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"tensorflow.{name}"))


def _message(name: str, doc: str) -> Any:
    made = declared(name)
    made.__module__, made.__doc__ = __name__, doc  # pickle finds a class by its module
    return made


BytesList = _message("BytesList", "A feature's byte strings, in `value`.")
FloatList = _message("FloatList", "A feature's float32 numbers, in `value`.")
Int64List = _message("Int64List", "A feature's int64 numbers, in `value`.")
Feature = _message("Feature", "One of `bytes_list`, `float_list` and `int64_list`.")
Features = _message("Features", "A map from keys to features, in `feature`.")
Example = _message("Example", "One record's `features`. SerializeToString gives its bytes.")
FeatureList = _message("FeatureList", "A Feature for each step, in `feature`.")
FeatureLists = _message("FeatureLists", "A map from keys to FeatureLists, in `feature_list`.")
SequenceExample = _message("SequenceExample", "One record's `context` and `feature_lists`.")
RawExample = _message("RawExample", "An Example whose keys need not be UTF-8.")
TensorProto = _message("TensorProto", "A tensor, as tf.io.serialize_tensor writes it.")
Snapshot = _message("SnapshotMetadataRecord", "Which run of a saved dataset is the current one.")
