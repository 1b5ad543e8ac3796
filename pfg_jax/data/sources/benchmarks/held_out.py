"""Validation and test sets for benchmarks, which publish no validation set."""

from collections.abc import Callable, Sequence

from pfg_jax.data.options import DataOptions
from pfg_jax.data.windows import ClipWindows, Split


def last_groups[Item](
    items: Sequence[Item], groupings: Sequence[Callable[[Item], str]], share: float, fewest: int = 2
) -> tuple[list[Item], list[Item]]:
    """Splits off the last whole groups, by the first grouping that has at least `fewest`."""
    for group_of in groupings:
        groups = sorted({group_of(item) for item in items})
        if len(groups) >= fewest:
            held = set(groups[-max(1, int(share * len(groups))) :])
            return [i for i in items if group_of(i) not in held], [i for i in items if group_of(i) in held]
    return list(items), []


def own_test(open_test: Callable[[DataOptions], Split], options: DataOptions) -> Split:
    """The benchmark's test set, which need not exist when `test_path` takes its place."""
    return ClipWindows([], options) if options.test_path else open_test(options)
