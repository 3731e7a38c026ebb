"""Reading users' tables, writing files safely, and laying out text."""
