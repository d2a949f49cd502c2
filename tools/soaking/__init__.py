"""tools/soak: readers, a writer and backups at work, while everything around them fails."""
