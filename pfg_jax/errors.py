"""The failures that a user can act on. The command line prints each as one line."""


class InputError(ValueError):
    """A setting, file or folder is wrong. The message names it and the cause."""


class TrainingError(RuntimeError):
    """Training cannot go on. Every checkpoint written so far is whole."""
