"""Runs in MLflow. `store`, `connection` and the UI import it, which is slow, so import them late."""

import os
import warnings

from pictier.pipeline.runtime.environment import NO_TELEMETRY

# MLflow reads this as it is imported. Nothing is sent anywhere unasked.
os.environ.update(NO_TELEMETRY)
# MLflow imports tqdm, which in a notebook asks for widgets that nothing here would use.
warnings.filterwarnings("ignore", "IProgress not found", module="tqdm")
