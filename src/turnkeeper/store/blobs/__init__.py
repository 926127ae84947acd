"""The bytes of files and images, stored by hash outside the journal."""
