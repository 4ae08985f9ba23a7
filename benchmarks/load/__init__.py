"""Many callers at once, while workers and the server are killed at random."""
