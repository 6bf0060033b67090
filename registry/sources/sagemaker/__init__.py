"""Amazon SageMaker's model registry."""
