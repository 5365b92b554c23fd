"""Runs in MLflow. `store`, `connection` and the UI import it, which is slow, so import them late."""

import os

# MLflow reads this as it is imported. Nothing is sent anywhere unasked.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
