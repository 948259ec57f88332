"""The log in other people's formats. These see only entries that the gate has proved and chosen."""
