"""The accuracy of the feedback: errors, corrections, discourse types and sensitive content."""
