"""List the files of a directory or a ZIP archive, and group them into one submission per student."""
