"""Troubles in everyday use that users of TensorFlow have reported in public."""

import copy
import dataclasses
import tempfile

import numpy as np

from tfmini_tests.parity.answers import refuses, right, says


def assignment_cuts_the_gradient_but_the_variable_has_one(tf):
    """No gradient flows into the assigned value; the variable itself still gets one."""
    weight = tf.Variable([1.0, 1.0])

    def slopes(proposal):
        with tf.GradientTape() as tape:
            tape.watch(proposal)
            weight.assign(proposal * 2.0)
            energy = tf.reduce_sum(weight**2)
        return tape.gradient(energy, [proposal, weight])

    proposal = tf.constant([0.5, -2.0])
    return slopes(proposal), tf.function(slopes)(proposal)


@right(np.float32([100.0, 100.0]))
def custom_gradient_holds_when_called_by_keyword(tf):
    """Naming the argument does not swap the custom gradient for the automatic one."""

    @tf.custom_gradient
    def amplify(signal):
        return signal * 1.0, lambda upstream: upstream * 100.0

    x = tf.constant([1.0, 2.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = amplify(signal=x)
    return tape.gradient(y, x)


@right([np.float32(4.0), np.float32(1.0)])
def custom_gradient_reads_a_variable_inside_a_branch(tf):
    """The backward function may read a frozen variable, though it is used in one branch."""
    gain = tf.Variable(4.0, trainable=False)

    @tf.custom_gradient
    def boosted(x):
        return tf.identity(x), lambda upstream: upstream * gain

    @tf.function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = boosted(x) if x > 0 else x
        return tape.gradient(y, x)

    return slope(tf.constant(3.0)), slope(tf.constant(-3.0))


@right([np.float32([[12, 0], [0, 6]]), np.float32([[2, 0], [0, 2]]), np.float32([[0, 1], [1, 0]])])
def hessian_passes_through_three_branches(tf):
    """The Jacobian of a gradient is that of the branch that ran."""

    @tf.function
    def piecewise(x):
        if x[0] > 1:
            return tf.reduce_sum(x**3)
        elif x[0] > 0:
            return tf.reduce_sum(x * x)
        else:
            return x[0] * x[1]

    def hessian(start):
        x = tf.Variable([start, 1.0])
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                y = piecewise(x)
            slope = inner.gradient(y, x)
        return outer.jacobian(slope, x)

    return [hessian(start) for start in (2.0, 0.5, -1.0)]


def third_derivative_passes_through_a_traced_loop(tf):
    """x**4 built by a tensor loop has all its derivatives."""

    @tf.function
    def derivatives(x, count):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = tf.ones([])
            for _ in tf.range(count):
                y = y * x
            first = tape.gradient(y, x)
            second = tape.gradient(first, x)
        return first, second, tape.gradient(second, x)

    return derivatives(tf.constant(2.0), tf.constant(4))


def sparse_gradient_is_clipped_and_accumulated(tf):
    """IndexedSlices goes into convert_to_tensor, clip_by_global_norm, assign_add and scalar_mul."""
    table, total = tf.Variable(tf.ones([4, 2])), tf.Variable(tf.zeros([4, 2]))
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, [3, 0]) * [[1.0], [2.0]])
    rows = tape.gradient(loss, table)
    (clipped,), norm = tf.clip_by_global_norm([rows], 1.0)
    total.assign_add(rows)
    total.assign_add(clipped)
    return total, norm, tf.convert_to_tensor(tf.scalar_mul(0.5, rows))


def loop_counter_outlives_a_tensor_loop(tf):
    """As in Python, the target of a for keeps its last value."""

    @tf.function
    def first_root_above(limit):
        for candidate in tf.range(10):
            if candidate * candidate > limit:
                break
        return candidate

    return first_root_above(tf.constant(10))


@says("TensorArray")
@refuses("Exception")
def list_filled_in_a_tensor_loop_points_to_tensor_array(tf):
    """The list cannot be filled by a traced loop, and the message names the cure."""

    @tf.function
    def squares(count):
        found = []
        for k in tf.range(count):
            found.append(k * k)
        return tf.stack(found)

    return squares(tf.constant(3))


@right([np.int32(0), np.int32(0), np.int32(6)])
def comprehension_runs_over_a_tensor_of_known_length(tf):
    """A comprehension with a conditional expression is unrolled."""

    @tf.function
    def doubled_if_positive(values):
        return [2 * v if v > 0 else 0 for v in values]

    return doubled_if_positive(tf.constant([-1, 0, 3]))


def super_works_in_traced_methods(tf):
    """Zero-argument super() survives conversion, also in a branch."""

    class Base(tf.Module):
        def __call__(self, x):
            return x + 1.0 if x > 0 else x - 1.0

    class Scaled(Base):
        def __init__(self):
            super().__init__()
            self.factor = 3.0

        @tf.function
        def __call__(self, x):
            if x > -5:
                x = super().__call__(x) * self.factor
            return x

    model = Scaled()
    return [model(tf.constant(x)) for x in (2.0, -2.0, -9.0)]


def variable_made_on_every_call_is_refused(tf):
    """A function may make its variables once only."""

    @tf.function
    def shifted(x):
        return x + tf.Variable(2.0)

    return shifted(tf.constant(1.0))


def dataclass_with_flatten_methods_is_a_structure(tf):
    """A dataclass with __tf_flatten__ passes through tf.nest, tf.function and tf.data."""

    @dataclasses.dataclass
    class Reading:
        unit: str
        value: object

        def __tf_flatten__(self):
            return (self.unit,), (self.value,)

        @classmethod
        def __tf_unflatten__(cls, metadata, components):
            return cls(*metadata, *components)

    double = tf.function(lambda reading: Reading(reading.unit, reading.value * 2))
    rows = tf.data.Dataset.range(4).map(lambda k: Reading("mm", k)).batch(2)
    return [(out.unit, out.value, len(tf.nest.flatten(out))) for out in map(double, rows)]


def each_interleaved_generator_gets_its_own_arguments(tf):
    """from_generator inside interleave is started anew with each element as its args."""

    def lines(shard, prefix):
        for k in range(shard):
            yield f"{prefix.decode()}{shard}.{k}"

    def open_shard(shard):
        spec = tf.TensorSpec([], tf.string)
        return tf.data.Dataset.from_generator(lines, args=(shard, "s"), output_signature=spec)

    shards = tf.data.Dataset.range(4).interleave(open_shard, cycle_length=2, num_parallel_calls=2)
    return list(shards)


def windows_of_dicts_and_labels_are_zipped_back(tf):
    """Each window is a structure of datasets, which zip and batch turn into one element."""
    columns = {"load": np.arange(5.0), "hour": np.arange(5)}
    series = tf.data.Dataset.from_tensor_slices((columns, list("abcde")))
    windows = series.window(3, shift=1, drop_remainder=True)
    return list(windows.flat_map(lambda x, y: tf.data.Dataset.zip((x, y)).batch(3)))


def split_after_a_frozen_shuffle_stays_apart(tf):
    """With reshuffle_each_iteration=False the halves never meet, with or without a seed."""
    rows = tf.data.Dataset.range(40).shuffle(40, reshuffle_each_iteration=False)
    train, test = rows.skip(10).shuffle(30), rows.take(10)
    epochs = [([int(k) for k in train], [int(k) for k in test]) for _ in range(2)]
    (train_1, test_1), (train_2, test_2) = epochs
    return sorted(train_1 + test_2) == list(range(40)), test_1 == test_2, train_1 != train_2


def csv_rows_that_lack_a_required_field_are_skipped(tf):
    """ignore_errors drops the rows that decode_csv refuses; quotes and defaults work."""
    text = 'name,age,score\n"Lee, A",31,0.5\nBo,,0.1\n"say ""hi""",7,\nCy,x,1\n'
    with tempfile.TemporaryDirectory() as folder:
        tf.io.write_file(f"{folder}/people.csv", text)
        lines = tf.data.TextLineDataset(f"{folder}/people.csv").skip(1)
        defaults = ["", tf.constant([], tf.int32), -1.0]
        return list(lines.map(lambda line: tf.io.decode_csv(line, defaults)).ignore_errors())


def csv_dataset_reads_a_field_that_spans_lines(tf):
    """CsvDataset is the reader for files whose records are not lines."""
    with tempfile.TemporaryDirectory() as folder:
        tf.io.write_file(f"{folder}/notes.csv", 'note,stars\n"good\nenough",4\nbad,1\n')
        return list(tf.data.experimental.CsvDataset(f"{folder}/notes.csv", ["", 0], header=True))


def shard_policy_is_accepted_on_one_machine(tf):
    """The option that TensorFlow's own warning tells users to set leaves the rows alone."""
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    strategy = tf.distribute.MirroredStrategy()
    rows = tf.data.Dataset.range(7).batch(4).with_options(options)
    return [strategy.gather(part, 0) for part in strategy.experimental_distribute_dataset(rows)]


def variable_attached_after_a_partial_restore_is_filled(tf):
    """A skeleton of Checkpoints picks one variable at once and another when it is attached."""
    net = tf.Module()
    net.layers = [tf.Module()]
    net.layers[0].bias, net.layers[0].kernel = tf.Variable([1.0, 2.0]), tf.Variable([[3.0, 4.0]])
    with tempfile.TemporaryDirectory() as folder:
        path = tf.train.Checkpoint(net=net).save(f"{folder}/net")
        layer = tf.train.Checkpoint(bias=tf.Variable([0.0, 0.0]))
        root = tf.train.Checkpoint(net=tf.train.Checkpoint(layers=[layer]))
        root.restore(path).expect_partial()
        layer.kernel = tf.Variable([[0.0, 0.0]])
        return layer.bias, layer.kernel


def restored_iterator_keeps_its_shuffled_order(tf):
    """A new pipeline, with no seed, goes on with the rows that the saved one would give."""

    def iterator():
        return iter(tf.data.Dataset.range(12).shuffle(12).repeat().batch(4))

    old, new = iterator(), iterator()
    next(old)
    with tempfile.TemporaryDirectory() as folder:
        path = tf.train.Checkpoint(rows=old).save(f"{folder}/rows")
        tf.train.Checkpoint(rows=new).restore(path)
        return [next(old).numpy().tolist() == next(new).numpy().tolist() for _ in range(2)]


@right([True, True])
def seeded_augmentation_differs_between_epochs(tf):
    """set_seed makes a run repeatable, and does not make its epochs equal."""

    def run():
        tf.random.set_seed(11)
        noise = tf.data.Dataset.range(3).map(lambda _: tf.random.uniform([]))
        return [[float(x) for x in noise] for _ in range(2)]

    try:
        first, second = run(), run()
    finally:
        tf.random.set_seed(None)
    return first == second, first[0] != first[1]


def stateless_augmentation_takes_a_seed_for_each_element(tf):
    """An image and its mask are flipped alike by a stateless op with the element's seed."""
    picture = tf.reshape(tf.range(4.0), [1, 4, 1])

    def augment(index, image):
        seed = tf.stack([index, 7])
        flip = tf.image.stateless_random_flip_left_right
        return flip(image, seed), flip(image * 2.0, seed)

    pairs = list(tf.data.Dataset.from_tensors(picture).repeat(32).enumerate().map(augment))
    alike = all(np.array_equal(image * 2.0, mask) for image, mask in pairs)
    return alike, sorted({float(image[0, 0, 0]) for image, _ in pairs})


@right([np.float64(0.1), np.float64([0.3, 1e-50]), True])
def python_float_is_cast_to_float64_exactly(tf):
    """No digits are lost on the way."""
    tenth = tf.cast(0.1, tf.float64)
    return tenth, tf.cast([0.3, 1e-50], tf.float64), float(tenth) == 0.1


def object_array_of_text_and_numbers_is_refused(tf):
    """What DataFrame.values gives for mixed columns is no tensor."""
    table = np.array([["oak", 3], ["elm", 5]], dtype=object)
    return list(tf.data.Dataset.from_tensor_slices(table))


@right([[None, 2], [3, 2], [1, 2]])
def copied_variable_keeps_its_open_size(tf):
    """The copy can grow, and the original does not."""
    memory = tf.Variable([[1.0, 2.0]], shape=[None, 2])
    twin = copy.deepcopy(memory)
    twin.assign(tf.zeros([3, 2]))
    return twin.shape.as_list(), list(twin.numpy().shape), list(memory.numpy().shape)


@says("expand_animations")
def resize_of_a_decoded_image_of_open_rank_names_the_cure(tf):
    """decode_image leaves the rank open, and the refusal says how to fix it."""
    png = tf.image.encode_png(tf.fill([4, 6, 3], tf.constant(9, tf.uint8)))
    files = tf.data.Dataset.from_tensors(png)
    images = files.map(lambda data: tf.image.resize(tf.io.decode_image(data, channels=3), [2, 2]))
    return next(iter(images.batch(1)))


def decoded_image_is_standardised_inside_map(tf):
    """The usual loader: decode, standardise, resize."""
    png = tf.image.encode_png(tf.cast(tf.reshape(tf.range(48), [4, 4, 3]), tf.uint8))

    def load(data):
        image = tf.io.decode_image(data, channels=3, expand_animations=False)
        return tf.image.resize(tf.image.per_image_standardization(image), [2, 2])

    return list(tf.data.Dataset.from_tensors(png).map(load))


def split_leaves_accented_letters_whole(tf):
    """The bytes A0 and 85 inside a letter are no white space."""
    text = tf.constant(" voilà Ångström\tдух ")
    return tf.strings.split(text), tf.strings.strip("à"), tf.strings.length(text, "UTF8_CHAR")


def traced_loop_stops_at_the_end_of_a_distributed_iterator(tf):
    """get_next_as_optional lets several steps run in one call, past the end of the data."""
    strategy = tf.distribute.MirroredStrategy()
    rows = strategy.experimental_distribute_dataset(tf.data.Dataset.range(10).batch(4))

    @tf.function
    def steps(iterator):
        total = tf.constant(0, tf.int64)
        for _ in tf.range(5):
            batch = iterator.get_next_as_optional()
            if not batch.has_value():
                break
            sums = strategy.run(tf.reduce_sum, args=(batch.get_value(),))
            total += strategy.reduce("SUM", sums, axis=None)
        return total

    return steps(iter(rows))


@right([np.float32(6.0), np.float32(-2.0)])
def private_names_work_in_traced_methods(tf):
    """self.__name is found from a method that has a tensor branch."""

    class Gate(tf.Module):
        def __init__(self):
            super().__init__()
            self.__gain = 3.0

        @tf.function
        def __call__(self, x):
            if x > 0:
                x = x * self.__gain
            return x

    gate = Gate()
    return gate(tf.constant(2.0)), gate(tf.constant(-2.0))


@right(np.float32(5.0))
def dict_subclass_with_its_own_constructor_is_an_argument(tf):
    """A dict whose constructor names its fields is read like any other."""

    class Sample(dict):
        def __init__(self, signal, noise):
            super().__init__(signal=signal, noise=noise)

    mix = tf.function(lambda sample: sample["signal"] + sample["noise"])
    return mix(Sample(tf.constant(4.0), tf.constant(1.0)))


def checkpoint_takes_a_dataset_beside_its_variables(tf):
    """A program that lists its dataset in the Checkpoint saves and restores the rest."""
    rows, step = tf.data.Dataset.range(3), tf.Variable(7)
    checkpoint = tf.train.Checkpoint(step=step, rows=rows)
    with tempfile.TemporaryDirectory() as folder:
        path = checkpoint.save(f"{folder}/run")
        step.assign(0)
        checkpoint.restore(path)
    return step, list(rows)


@right([np.int32([1, 2]), np.int32([3, 4])])
def object_column_of_equal_lists_is_sliced(tf):
    """What a DataFrame column of token lists gives is read as the list of lists is."""
    column = np.empty(2, dtype=object)
    column[0], column[1] = [1, 2], [3, 4]
    return list(tf.data.Dataset.from_tensor_slices(column))


def text_is_cleaned_by_a_pattern_before_the_split(tf):
    """regex_replace drops the punctuation and leaves accented letters whole."""
    lines = tf.data.Dataset.from_tensor_slices(["Voilà, c'est TOUT!", "a<br />b"])

    def words(line):
        return tf.strings.split(tf.strings.regex_replace(tf.strings.lower(line), "<.*?>|[,!]", " "))

    return list(lines.map(words))
