"""The built-in models. Each directory has a config, a trained head, and a LoRA adapter for the pinned encoder."""
