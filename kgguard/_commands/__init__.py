"""The methods of `Guard` that only name an operation, wherever it then runs."""
