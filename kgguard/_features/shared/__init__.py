"""What several features need. It declares no operation."""
