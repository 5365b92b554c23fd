"""MLflow. Import this late: it takes seconds."""

import os

# MLflow reads this as it is imported. Nothing is sent anywhere unasked.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
