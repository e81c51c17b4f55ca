"""The speed of every feature through every interface, compared with peers built from standard libraries."""
