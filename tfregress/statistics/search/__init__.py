"""The search behind `formula="auto"`."""
