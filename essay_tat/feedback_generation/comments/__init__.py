"""Rules that turn measurements of an essay into strengths and next steps for its writer."""
