"""All of tfmini's names: `import tfmini.compat.v2 as tf`."""

import tfmini as _root

__path__: list[str] = []


def enable_v2_behavior() -> None:
    """Do nothing, as TensorFlow 2's behaviour is the default.

    >>> tf.compat.v2.enable_v2_behavior()
    """


def __dir__() -> list[str]:
    return ["enable_v2_behavior"]  # with the root's names, a walk over namespaces would never end


def __getattr__(name: str) -> object:
    try:
        return getattr(_root, name)
    except AttributeError as error:
        raise AttributeError(str(error).replace("no tf.", "no tf.compat.v2.", 1), name="") from None
