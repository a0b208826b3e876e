"""The keys of signatures."""

DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"
