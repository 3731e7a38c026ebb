"""What we call our own files in an output folder."""

MODEL_FILE = "model.json"
REPORT_FILE = "report.html"
