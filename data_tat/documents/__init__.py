"""Document readers, which extract the plain text of one essay from each supported format."""
