"""A command's output on its way to the model: rendered as a terminal would, cut to fit, and saved whole."""
