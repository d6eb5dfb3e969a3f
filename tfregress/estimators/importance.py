from tfregress.statistics.importance import column_deviations as column_importances

__all__ = ["column_importances"]
