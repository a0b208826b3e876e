"""What tf.function and get_concrete_function give."""

from tfmini._graph.arguments import TraceType
from tfmini._graph.concrete import ConcreteFunction
from tfmini._graph.function import Function as GenericFunction

PolymorphicFunction = GenericFunction
