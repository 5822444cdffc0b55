"""The stages of `dvc.yaml`. Each reads its params and inputs, calls the library, and publishes."""
