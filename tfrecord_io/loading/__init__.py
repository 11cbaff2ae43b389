"""The loader's arguments and the plan of an epoch. Nothing here imports TensorFlow."""
