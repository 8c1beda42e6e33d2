"""Arrays in, arrays out: geometry, physics, trigger, features, training and the model file."""
