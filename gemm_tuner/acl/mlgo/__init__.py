"""ACL's .mlgo file of decision trees."""
