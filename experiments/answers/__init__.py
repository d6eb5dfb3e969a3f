"""A worked answer to each lesson's exercise.

Run one with `python -m tfregress.experiments.answers.NAME`. Each prints what its `answer` returns.
"""
