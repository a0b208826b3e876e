"""Acceptance cases. Each is a public function of `tf`.

What it returns or raises under TensorFlow 2.22 stands in the JSON file beside it, unless a
decorator gives the right answer.
"""
