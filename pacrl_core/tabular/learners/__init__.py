"""The learners, one to a file. `base` says what a learner must provide."""
