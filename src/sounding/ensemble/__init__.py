"""Running a simulator many times: models, executors and the store of runs."""
