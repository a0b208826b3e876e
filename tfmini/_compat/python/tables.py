"""The private names that need no code of their own."""

# Where to seek what a module lacks, and those modules. With no such place it has only submodules.
_SERVED = {
    "": "core.framework core.protobuf core.util",
    "tf": """
        python.eager.backprop python.eager.def_function python.framework.constant_op
        python.framework.indexed_slices python.framework.tensor python.ops.ragged.ragged_tensor
        python.ops.variables""",
    "tf tf.python.ops.for_probability": "python.framework.tensor_spec python.framework.type_spec",
    "tf.autograph tf.autograph.experimental tf.python.internal": "python.autograph.impl.api",
    "tf.compat": "python.util.compat",
    "tf.compat.v1": """
        python.client.session python.framework.ops python.framework.sparse_tensor
        python.ops.check_ops python.ops.clip_ops python.ops.init_ops python.ops.random_ops
        python.ops.state_ops""",
    "tf.compat.v1 tf.compat tf.python.ops.for_probability": "python.framework.tensor_shape",
    "tf.compat.v1 tf.math": "python.ops.math_ops",
    "tf.compat.v1 tf.python.internal": "python.ops.variable_scope",
    "tf.compat.v1 tf.python.ops.gen_array_ops": "python.ops.array_ops",
    "tf.compat.v1.gfile": "python.platform.gfile",
    "tf.compat.v1.logging tf.python.internal.absl_logging": "python.platform.tf_logging",
    "tf.compat.v1.nn": "python.ops.nn",
    "tf.compat.v1.nn tf.python.ops.for_probability": "python.ops.nn_ops",
    "tf.compat.v1.train": """
        python.training.adam python.training.optimizer python.training.rmsprop
        python.training.saver""",
    "tf.config tf.config.experimental": "python.framework.config",
    "tf.data tf.python.internal": "python.data.ops.dataset_ops",
    "tf.distribute": "python.distribute.input_lib",
    "tf.dtypes": "python.framework.dtypes",
    "tf.errors": "python.framework.errors python.framework.errors_impl",
    "tf.experimental": "python.framework.extension_type",
    "tf.io tf.python.internal": "python.lib.io.tf_record",
    "tf.nest": "python.util.nest",
    "tf.python.eager.context": "__internal__.eager_context python.pywrap_tfe",
    "tf.python.eager.def_function": "__internal__.function",
    "tf.python.framework.combinations": """
        __internal__.distribute.combinations __internal__.test.combinations""",
    "tf.python.framework.ops": "python.framework.func_graph",
    "tf.python.framework.smart_cond": "__internal__.smart_cond",
    "tf.python.internal": """
        __internal__ __internal__.autograph __internal__.distribute __internal__.distribute.interim
        __internal__.mixed_precision __internal__.train python.data.ops.iterator_ops
        python.data.util.structure python.framework.composite_tensor python.tf2
        python.trackable.resource python.util.object_identity""",
    "tf.python.internal tf.compat.v1": "python.ops.control_flow_ops",
    "tf.python.internal tf.lookup": "python.ops.lookup_ops",
    "tf.python.internal.TYPES": "python.types.core",
    "tf.python.ops.for_keras": """
        __internal__.ops compiler.tf2xla.python.xla python.ops.linalg.sparse.sparse_csr_matrix_ops
        python.ops.ragged.ragged_map_ops python.ops.ragged.ragged_util""",
    "tf.python.ops.for_keras tf.python.ops.for_probability": "python.ops.resource_variable_ops",
    "tf.python.ops.for_probability": """
        python.framework.tensor_util python.ops.control_flow_case python.ops.control_flow_util
        python.ops.linalg.linear_operator python.ops.linalg.linear_operator_addition
        python.ops.parallel_for.control_flow_ops python.util.variable_utils""",
    "tf.python.ops.numpy_ops": "experimental.numpy experimental.numpy.random",
    "tf.python.saved_model.load": """
        __internal__.saved_model __internal__.saved_model.load
        python.saved_model.nested_structure_coder""",
    "tf.python.saved_model.save": "python.saved_model.model_utils.mode_keys",
    "tf.python.tf2": "__internal__.tf2",
    "tf.python.trackable.base": "python.trackable.autotrackable",
    "tf.python.trackable.base tf.python.trackable.data_structures": "__internal__.tracking",
    "tf.python.types.core": "__internal__.types",
    "tf.python.util.deprecation": "tools.docs.doc_controls",
    "tf.python.util.dispatch": "__internal__.dispatch __operators__",
    "tf.python.util.nest": "__internal__.nest",
    "tf.python.util.tf_decorator": "__internal__.decorator python.util.tf_contextlib",
    "tf.random": "python.ops.stateless_random_ops",
    "tf.test": "python.eager.test python.platform.test",
    "tf.train": "core.example.example_pb2 core.example.feature_pb2 python.checkpoint.checkpoint",
}
PASSED_ON = {module: homes for homes, modules in _SERVED.items() for module in modules.split()}

# Names that exist only so that a library can import them, under the way out. Each raises when it
# is called. A public one is there only while `import tensorflow` gives tfmini.
ABSENT = {
    "Use a tf.distribute strategy, or keras.distribution on Keras's JAX backend.": """
        experimental.dtensor.DTensorDataset experimental.dtensor.DVariable
        dtensor.python.api.DVariable experimental.dtensor.Layout experimental.dtensor.Mesh
        python.data.experimental.ops.distribute.compute_batch_size""",
    "It has no parameter servers: use tf.distribute.MultiWorkerMirroredStrategy.": """
        __internal__.distribute.ShardedVariable distribute.ParameterServerStrategy
        distribute.experimental.CentralStorageStrategy
        distribute.experimental.ParameterServerStrategy
        distribute.experimental.coordinator.ClusterCoordinator
        distribute.experimental.coordinator.RemoteValue
        compat.v1.distribute.experimental.CentralStorageStrategy
        compat.v1.distribute.experimental.ParameterServerStrategy""",
    "Split the files between the workers with Dataset.shard.": """
        python.data.ops.from_generator_op._GeneratorDataset python.data.ops.range_op._RangeDataset
        python.data.ops.from_sparse_tensor_slices_op._SparseTensorSliceDataset
        python.data.ops.from_tensor_slices_op._TensorSliceDataset
        python.data.ops.from_tensors_op._TensorDataset
        python.distribute.input_ops.auto_shard_dataset""",
    "Use tf.keras.utils.FeatureSpace, or Keras's preprocessing layers.": """
        __internal__.feature_column.DenseColumn __internal__.feature_column.FeatureColumn
        __internal__.feature_column.StateManager""",
    "Use tf.keras.layers.Embedding.": """
        tpu.experimental.HardwareFeature.EmbeddingFeature.UNSUPPORTED
        tpu.experimental.HardwareFeature.EmbeddingFeature.V1
        tpu.experimental.HardwareFeature.EmbeddingFeature.V2 tpu.experimental.embedding.Adagrad
        tpu.experimental.embedding.Adam tpu.experimental.embedding.FTRL
        tpu.experimental.embedding.FeatureConfig tpu.experimental.embedding.SGD
        tpu.experimental.embedding.SparseCoreEmbeddingConfig tpu.experimental.embedding.TableConfig
        tpu.experimental.embedding.TPUEmbedding tpu.experimental.embedding.TPUEmbeddingForServing
        tpu.experimental.embedding.TPUEmbeddingV0 tpu.experimental.embedding.TPUEmbeddingV2""",
    "A variable is its own handle, and a session gives tf.RaggedTensors.": """
        resource ragged.RaggedTensorValue compat.v1.ragged.RaggedTensorValue""",
    "Use tf.keras.mixed_precision.LossScaleOptimizer.": """
        compat.v1.mixed_precision.DynamicLossScale compat.v1.mixed_precision.FixedLossScale
        compat.v1.mixed_precision.LossScale
        python.training.experimental.loss_scale_optimizer.MixedPrecisionLossScaleOptimizer""",
    "Use tf.sparse.sparse_dense_matmul.": """
        python.ops.linalg.sparse.sparse.CSRSparseMatrix python.ops.linalg.sparse.sparse.matmul""",
    "Choose the first centres in another way.": """
        python.ops.clustering_ops.kmeans_plus_plus_initialization""",
    "Use timeit.": "test.Benchmark",
    "Use a NamedTuple of tensors.": """
        experimental.BatchableExtensionType experimental.ExtensionType""",
    "Use tf.vectorized_map in place of Probability's auto_batching.": """
        python.autograph.converters.break_statements python.autograph.converters.continue_statements
        python.autograph.converters.return_statements python.autograph.core.converter
        python.autograph.pyct.anno python.autograph.pyct.common_transformers.anf
        python.autograph.pyct.inspect_utils python.autograph.pyct.loader
        python.autograph.pyct.naming python.autograph.pyct.parser
        python.autograph.pyct.qual_names python.autograph.pyct.static_analysis.activity
        python.autograph.pyct.templates python.autograph.pyct.transformer.Base""",
    "Use tf.compat.v1.zeros_initializer and its kin.": """
        python.ops.init_ops.Constant python.ops.init_ops.GlorotNormal python.ops.init_ops.Ones
        python.ops.init_ops.GlorotUniform python.ops.init_ops.Identity python.ops.init_ops.Zeros
        python.ops.init_ops.Orthogonal python.ops.init_ops.VarianceScaling""",
    "Use tf.get_logger(), or absl.logging.": """
        compat.v1.logging.TaskLevelStatusMessage compat.v1.logging.flush
        compat.v1.logging.log_every_n compat.v1.logging.log_first_n compat.v1.logging.log_if""",
    "Use the public names.": """
        compat.v1.colocate_with debugging.assert_proper_iterable
        python.ops.random_ops.parameterized_truncated_normal
        python.distribute.distribute_utils.cache_variable_reads python.eager.context.get_config""",
}
