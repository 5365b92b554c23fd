"""MLflow. Import this late: it takes seconds."""

import logging
import os

# MLflow reads these as it is imported, and `pictier ui` inherits them. Nothing is sent anywhere unasked.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # a wrong URI fails in seconds, not minutes
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # its errors reach the user as one line
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
logging.getLogger("sqlalchemy").setLevel(logging.CRITICAL)  # it logs a traceback at Ctrl-C
