"""What every task, format, position scheme and block must do, ours as well as a user's."""
