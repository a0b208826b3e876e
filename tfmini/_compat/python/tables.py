"""The private names that need no code of their own."""

# A module, and those in which to seek what it lacks. An empty list leaves it only its submodules.
PASSED_ON = {
    "__internal__": "tf.python.internal",
    "__internal__.autograph": "tf.python.internal",
    "__internal__.decorator": "tf.python.util.tf_decorator",
    "__internal__.dispatch": "tf.python.util.dispatch",
    "__internal__.distribute": "tf.python.internal",
    "__internal__.distribute.combinations": "tf.python.framework.combinations",
    "__internal__.distribute.interim": "tf.python.internal",
    "__internal__.eager_context": "tf.python.eager.context",
    "__internal__.function": "tf.python.eager.def_function",
    "__internal__.mixed_precision": "tf.python.internal",
    "__internal__.nest": "tf.python.util.nest",
    "__internal__.ops": "tf.python.ops.for_keras",
    "__internal__.saved_model": "tf.python.saved_model.load",
    "__internal__.saved_model.load": "tf.python.saved_model.load",
    "__internal__.smart_cond": "tf.python.framework.smart_cond",
    "__internal__.test.combinations": "tf.python.framework.combinations",
    "__internal__.tf2": "tf.python.tf2",
    "__internal__.tracking": "tf.python.trackable.base tf.python.trackable.data_structures",
    "__internal__.train": "tf.python.internal",
    "__internal__.types": "tf.python.types.core",
    "__operators__": "tf.python.util.dispatch",
    "compiler.tf2xla.python.xla": "tf.python.ops.for_keras",
    "core.example.example_pb2": "tf.train",
    "core.example.feature_pb2": "tf.train",
    "core.framework": "",
    "core.protobuf": "",
    "core.util": "",
    "experimental.numpy": "tf.python.ops.numpy_ops",
    "experimental.numpy.random": "tf.python.ops.numpy_ops",
    "python.client.session": "tf.compat.v1",
    "python.autograph.impl.api": "tf.autograph tf.autograph.experimental tf.python.internal",
    "python.checkpoint.checkpoint": "tf.train",
    "python.data.ops.dataset_ops": "tf.data tf.python.internal",
    "python.data.ops.iterator_ops": "tf.python.internal",
    "python.data.util.structure": "tf.python.internal",
    "python.distribute.input_lib": "tf.distribute",
    "python.eager.backprop": "tf",
    "python.eager.def_function": "tf",
    "python.eager.test": "tf.test",
    "python.framework.composite_tensor": "tf.python.internal",
    "python.framework.config": "tf.config tf.config.experimental",
    "python.framework.constant_op": "tf",
    "python.framework.dtypes": "tf.dtypes",
    "python.framework.errors": "tf.errors",
    "python.framework.errors_impl": "tf.errors",
    "python.framework.extension_type": "tf.experimental",
    "python.framework.func_graph": "tf.python.framework.ops",
    "python.framework.indexed_slices": "tf",
    "python.framework.ops": "tf.compat.v1",
    "python.framework.sparse_tensor": "tf.compat.v1",
    "python.framework.tensor": "tf",
    "python.framework.tensor_shape": "tf.compat.v1 tf.compat tf.python.ops.for_probability",
    "python.framework.tensor_spec": "tf tf.python.ops.for_probability",
    "python.framework.tensor_util": "tf.python.ops.for_probability",
    "python.framework.type_spec": "tf tf.python.ops.for_probability",
    "python.lib.io.tf_record": "tf.io tf.python.internal",
    "python.ops.array_ops": "tf.compat.v1 tf.python.ops.gen_array_ops",
    "python.ops.check_ops": "tf.compat.v1",
    "python.ops.clip_ops": "tf.compat.v1",
    "python.ops.control_flow_case": "tf.python.ops.for_probability",
    "python.ops.control_flow_ops": "tf.python.internal tf.compat.v1",
    "python.ops.control_flow_util": "tf.python.ops.for_probability",
    "python.ops.init_ops": "tf.compat.v1",
    "python.ops.linalg.linear_operator": "tf.python.ops.for_probability",
    "python.ops.linalg.linear_operator_addition": "tf.python.ops.for_probability",
    "python.ops.linalg.sparse.sparse_csr_matrix_ops": "tf.python.ops.for_keras",
    "python.ops.lookup_ops": "tf.python.internal tf.lookup",
    "python.ops.math_ops": "tf.compat.v1 tf.math",
    "python.ops.nn": "tf.compat.v1.nn",
    "python.ops.nn_ops": "tf.compat.v1.nn tf.python.ops.for_probability",
    "python.ops.parallel_for.control_flow_ops": "tf.python.ops.for_probability",
    "python.ops.ragged.ragged_map_ops": "tf.python.ops.for_keras",
    "python.ops.ragged.ragged_tensor": "tf",
    "python.ops.ragged.ragged_util": "tf.python.ops.for_keras",
    "python.ops.random_ops": "tf.compat.v1",
    "python.ops.resource_variable_ops": "tf.python.ops.for_keras tf.python.ops.for_probability",
    "python.ops.state_ops": "tf.compat.v1",
    "python.ops.stateless_random_ops": "tf.random",
    "python.ops.variable_scope": "tf.compat.v1 tf.python.internal",
    "python.ops.variables": "tf",
    "python.platform.gfile": "tf.compat.v1.gfile",
    "python.platform.test": "tf.test",
    "python.platform.tf_logging": "tf.compat.v1.logging tf.python.internal.absl_logging",
    "python.pywrap_tfe": "tf.python.eager.context",
    "python.saved_model.model_utils.mode_keys": "tf.python.saved_model.save",
    "python.saved_model.nested_structure_coder": "tf.python.saved_model.load",
    "python.tf2": "tf.python.internal",
    "python.trackable.autotrackable": "tf.python.trackable.base",
    "python.trackable.resource": "tf.python.internal",
    "python.training.adam": "tf.compat.v1.train",
    "python.training.optimizer": "tf.compat.v1.train",
    "python.training.rmsprop": "tf.compat.v1.train",
    "python.training.saver": "tf.compat.v1.train",
    "python.types.core": "tf.python.internal.TYPES",
    "python.util.compat": "tf.compat",
    "python.util.nest": "tf.nest",
    "python.util.object_identity": "tf.python.internal",
    "python.util.tf_contextlib": "tf.python.util.tf_decorator",
    "python.util.variable_utils": "tf.python.ops.for_probability",
    "tools.docs.doc_controls": "tf.python.util.deprecation",
}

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
