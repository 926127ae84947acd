"""The report of what has been spent, and of the budgets."""
