FROM python:3.15-slim

COPY requirements.txt /tmp/requirements.txt
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt

# The Hub runs the container as user 1000, who needs a home directory for the Hugging Face cache.
RUN useradd --create-home --uid 1000 app
USER 1000
WORKDIR /home/app/space
COPY --chown=1000 . .

ENV HOME=/home/app GRADIO_SERVER_NAME=0.0.0.0 GRADIO_SERVER_PORT=7860
CMD ["python", "app.py"]
