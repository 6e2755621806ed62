"""Reading logs. Shares only the format with the write side; this file must stay empty."""
