"""The hooks of a run. `MethodStepsHook` is the one that trains."""
