"""What holds for a whole process: TensorFlow's flags and devices, Keras's backend, and forks."""
