"""--preprocessing-fn: the user's own function, which runs through tensorflow-transform."""
