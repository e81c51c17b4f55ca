"""The browser app: a teacher's assignments on loopback, or scoring alone as a Hugging Face Space."""

from essay_tat.app.server import serve_locally, serve_space

__all__ = ["serve_locally", "serve_space"]
