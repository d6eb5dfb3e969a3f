"""Finding the other workers, without importing TensorFlow to learn that there are none."""

import sys

from tfregress.rows.runtime import Team


def current_team() -> Team:
    """Return the team of the strategy in scope. Before TensorFlow is imported there is none."""
    if "tensorflow" not in sys.modules:
        return Team()
    from tfregress.training import cluster

    return cluster.current_team()
