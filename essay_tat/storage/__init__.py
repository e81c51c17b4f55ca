"""The SQLite database that holds the app's assignments."""
