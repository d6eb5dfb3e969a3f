"""Each chart is written once, against a `Canvas`. Only `axes_canvas` imports Matplotlib."""
