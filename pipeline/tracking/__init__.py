"""Runs in MLflow. `store`, `connection` and the UI import it, which is slow, so import them late."""

import os

from pictier.pipeline.runtime.environment import NO_TELEMETRY

# MLflow reads this as it is imported. Nothing is sent anywhere unasked.
os.environ.update(NO_TELEMETRY)
