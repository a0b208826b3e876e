"""Functions of GraphDefs."""

from tfmini._compat.v1.saver import convert_variables_to_constants, extract_sub_graph
from tfmini._saved_model.graph_defs import import_graph_def
