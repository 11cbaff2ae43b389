"""The transform that is fitted on the training split, through tensorflow-transform.

`recipe`, `naming` and `statistics` need no TensorFlow. The rest is imported only to fit.
"""
